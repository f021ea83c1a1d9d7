// Threads as fibres, and the operations of a warp, by the layouts in NVIDIA's PTX manual.

#include "stand_in/machine.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "base/half.h"
#include "stand_in/barriers.h"
#include "stand_in/stand_in.h"

// Saves the registers that a call must keep, and goes on from another stack.
extern "C" [[gnu::visibility("hidden")]] void weir_switch_stacks(void** from, void* to);
asm(R"(
  .pushsection .text
weir_switch_stacks:
  .irp register, rbp, rbx, r12, r13, r14, r15
  push %\register
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp register, r15, r14, r13, r12, rbx, rbp
  pop %\register
  .endr
  ret
  .popsection
)");

namespace weir::stand_in {

using cuda::warp_size;
using cuda::Word;
using Operands = void* const (&)[warp_size];

Running running;
Region regions[region_count];

namespace {

constexpr int max_threads = 1024;
constexpr std::size_t stack_bytes = (64 << 10) + 320;  // So that the stacks share few cache sets.
constexpr std::size_t shared_room = 256 << 10;

enum class Stop { at_warp, at_barrier, at_phase, ended };

struct Copy {
  void* to;
  int group;
  std::array<std::byte, 16> bytes;
};

struct Fibre {
  void* stack = nullptr;
  bool awaited = false;
  Stop stop = Stop::at_barrier;
  WarpOperation operation = nullptr;
  std::vector<Copy> copies;
  int groups = 0;
  WarpgroupProduct product{};  ///< With no sums unless one is under way.
};

Fibre fibres[max_threads];
void* operands_of[warp_size];
void* scheduler = nullptr;
const std::function<void()>* kernel_body = nullptr;
int direction = 1;
std::string failure;

std::byte* map_memory(std::size_t bytes) {
  return static_cast<std::byte*>(
      ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

void enter(void** from, int thread) {
  running.thread = thread;
  running.awaited = fibres[thread].awaited;
  weir_switch_stacks(from, fibres[thread].stack);
}

/// Each lane hands on to the next, and the last to the scheduler.
void stop_at(Stop stop, WarpOperation operation = nullptr) {
  Fibre& fibre = fibres[running.thread];
  fibre.stop = stop;
  fibre.operation = operation;
  fibre.awaited = running.awaited;
  const int next = running.thread % warp_size + direction;
  if (next < 0 || next == warp_size) return weir_switch_stacks(&fibre.stack, scheduler);
  enter(&fibre.stack, running.thread + direction);
}

void fibre_main() {
  (*kernel_body)();
  if (!running.awaited) fault("an end before the kernel in front is known to have ended");
  if (!fibres[running.thread].copies.empty()) fault("an end with a copy under way");
  if (fibres[running.thread].product.sums) fault("an end with a product under way");
  stop_at(Stop::ended);
}

void prepare(int thread) {
  static std::byte* const stacks = map_memory(max_threads * stack_bytes);
  auto* top = reinterpret_cast<void**>(stacks + (thread + 1) * stack_bytes);
  *--top = nullptr;  // As a call would leave the stack.
  *--top = reinterpret_cast<void*>(fibre_main);
  Fibre& fibre = fibres[thread];
  fibre.stack = static_cast<void*>(top - 6);
  fibre.awaited = false;
  fibre.stop = Stop::at_barrier;
  fibre.copies.clear();
  fibre.product = {};
}

/// Up to its next barrier, or its end.
void run_warp(int warp) {
  const Fibre* lanes = &fibres[warp * warp_size];
  for (;;) {
    enter(&scheduler, warp * warp_size + (direction > 0 ? 0 : warp_size - 1));
    if (!failure.empty()) return;
    if (std::any_of(lanes, lanes + warp_size, [&](const Fibre& lane) {
          return lane.stop != lanes->stop || lane.operation != lanes->operation;
        })) {
      failure = "a warp whose lanes wait for different things";
    }
    if (!failure.empty() || lanes->stop != Stop::at_warp) return;
    lanes->operation(operands_of);
  }
}

void run_block(int warps) {
  std::memset(running.shared, 0xFF, running.shared_bytes);
  for (int thread = 0; thread < warps * warp_size; ++thread) prepare(thread);
  const auto any_at = [&](Stop stop) {
    for (int warp = 0; warp < warps; ++warp) {
      if (fibres[warp * warp_size].stop == stop) return true;
    }
    return false;
  };
  while (failure.empty() && (any_at(Stop::at_phase) || any_at(Stop::at_barrier))) {
    const Stop resumed = any_at(Stop::at_phase) ? Stop::at_phase : Stop::at_barrier;
    const unsigned events = running.events;
    for (int i = 0; i < warps && failure.empty(); ++i) {
      const int warp = direction > 0 ? i : warps - 1 - i;
      if (fibres[warp * warp_size].stop == resumed) run_warp(warp);
    }
    if (resumed == Stop::at_phase && events == running.events && any_at(resumed) &&
        failure.empty()) {
      failure = "a wait for a phase that never ends";
    }
  }
  if (!forget_barriers() && failure.empty()) failure = "an end with a copy under way";
}

const std::array<float, 1 << 16> f16_values = [] {
  std::array<float, 1 << 16> values{};
  for (int i = 0; i < 1 << 16; ++i) values[i] = to_float(F16{static_cast<std::uint16_t>(i)});
  return values;
}();

/// `element(word, i)` is the ith of a word's N values. Sums of 32 products of bytes are exact in
/// f32.
template <int N, class Sum, class Element>
void multiply(Operands operands, const Element& element) {
  float a[8 * N][16];
  float b[8 * N][8];
  for (int lane = 0; lane < warp_size; ++lane) {
    const auto& mma = *static_cast<const Mma*>(operands[lane]);
    const int group = lane >> 2;
    const int member = lane % 4;
    for (int i = 0; i < 4 * N; ++i) {
      const int row = i < N || (i >= 2 * N && i < 3 * N) ? group : group + 8;
      a[member * N + i % N + (i < 2 * N ? 0 : 4 * N)][row] = element(mma.a[i / N], i % N);
    }
    for (int i = 0; i < 2 * N; ++i) {
      b[member * N + i % N + (i < N ? 0 : 4 * N)][group] = element(mma.b[i / N], i % N);
    }
  }
  using Four = float __attribute__((vector_size(16), aligned(4), may_alias));
  for (int column = 0; column < 8; ++column) {
    Four sums[4] = {};
    for (int k = 0; k < 8 * N; ++k) {
      for (int i = 0; i < 4; ++i) sums[i] += reinterpret_cast<const Four*>(a[k])[i] * b[k][column];
    }
    for (int row = 0; row < 16; ++row) {
      Sum* c = static_cast<Sum*>(static_cast<Mma*>(operands[row % 8 * 4 + column / 2])->c);
      c[(row < 8 ? 0 : 2) + column % 2] += static_cast<Sum>(sums[row / 4][row % 4]);
    }
  }
}

}  // namespace

std::string run_grid(const std::function<void()>& kernel, int blocks, int threads,
                     int shared_bytes) {
  // Shared memory is aligned as on a GPU, and ends near a page that cannot be touched.
  static std::byte* const shared_end = [] {
    std::byte* end = map_memory(2 * shared_room) + shared_room;
    ::mprotect(end, shared_room, PROT_NONE);
    return end;
  }();
  running.shared = shared_end - (shared_bytes + 1023) / 1024 * 1024;
  running.blocks = blocks;
  running.shared_bytes = shared_bytes;
  kernel_body = &kernel;
  direction = settings().backwards ? -1 : 1;
  failure.clear();
  for (int i = 0; i < blocks && failure.empty(); ++i) {
    running.block = direction > 0 ? i : blocks - 1 - i;
    run_block(threads / warp_size);
  }
  if (failure.empty()) return {};
  return failure + " in block " + std::to_string(running.block) + ", thread " +
         std::to_string(running.thread);
}

void fault(const char* what) {
  failure = what;
  weir_switch_stacks(&fibres[running.thread].stack, scheduler);
  __builtin_unreachable();
}

void* reach(const void* address, std::size_t bytes, std::size_t alignment, Space space) {
  if (reinterpret_cast<std::uintptr_t>(address) & (alignment - 1)) fault("a misaligned access");
  if (space == Space::shared || space == Space::global_or_shared) {
    if (is_shared(address, bytes)) return const_cast<void*>(address);
    if (space == Space::shared) fault("an access outside shared memory");
  }
  if (space != Space::weights && !running.awaited) fault("an access before the inputs are ready");
  void* host = translate(address, bytes);
  if (!host) fault("an access outside device memory");
  return host;
}

void meet_warp(WarpOperation operation, void* operands) {
  operands_of[running.thread % warp_size] = operands;
  stop_at(Stop::at_warp, operation);
}

void meet_block() { stop_at(Stop::at_barrier); }

void let_others_run() { stop_at(Stop::at_phase); }

void start_copy(void* to, const void* from) {
  Fibre& fibre = fibres[running.thread];
  Copy& copy = fibre.copies.emplace_back(Copy{to, fibre.groups});
  if (from) std::memcpy(copy.bytes.data(), from, copy.bytes.size());
  std::memset(to, 0xFF, copy.bytes.size());
}

void group_copies() { ++fibres[running.thread].groups; }

void finish_groups_but(int latest) {
  Fibre& fibre = fibres[running.thread];
  std::erase_if(fibre.copies, [&](const Copy& copy) {
    const bool done = copy.group < fibre.groups - latest;
    if (done) std::memcpy(copy.to, copy.bytes.data(), copy.bytes.size());
    return done;
  });
}

void do_nothing(Operands) {}

void largest(Operands operands) {
  Word most = 0;
  for (void* own : operands) most = std::max(most, static_cast<Shuffle*>(own)->value);
  for (void* own : operands) static_cast<Shuffle*>(own)->result = most;
}

void start_product(Operands operands) {
  Fibre* lanes = &fibres[running.thread / warp_size * warp_size];
  if (lanes->product.sums) failure = "a product that starts before the last has been awaited";
  for (int lane = 0; lane < warp_size; ++lane) {
    lanes[lane].product = *static_cast<WarpgroupProduct*>(operands[lane]);
  }
}

/// In NVIDIA's manual, a warp's A and its sums lie as they do for `mma`.
void finish_product(Operands) {
  Fibre* lanes = &fibres[running.thread / warp_size * warp_size];
  const WarpgroupProduct first = lanes->product;
  // Two bytes of a matrix that lies as [128 bytes][64 rows] lines, or in a single column of them.
  const auto half = [](const std::byte* lines, int row, int byte) -> Word {
    cuda::Half value = 0;
    std::memcpy(&value, lines + (byte / 128 * 64 + row) * 128 + (byte % 128 ^ row % 8 * 16),
                sizeof value);
    return value;
  };
  const auto word = [&](const std::byte* lines, int row, int byte) {
    return half(lines, row, byte) | half(lines, row, byte + 2) << 16;
  };
  Mma parts[warp_size];
  void* each[warp_size];
  for (int i = 0; i < first.runs * first.depth; ++i) {
    const int run = i / first.depth;
    const int step = i % first.depth;
    for (int lane = 0; lane < warp_size; ++lane) {
      const WarpgroupProduct& own = lanes[lane].product;
      Mma& part = parts[lane] = {static_cast<Word*>(own.sums) + 4 * run, own.steps[step % 4]};
      const auto byte = [&](int later) { return 32 * step + 16 * later + lane % 4 * 4; };
      for (int j = 0; first.left && j < 4; ++j) {
        part.a[j] = word(first.left, running.thread / warp_size % 4 * 16 + lane / 4 + j % 2 * 8,
                         byte(j / 2));
      }
      const int column = 8 * run + lane / 4;
      for (int j = 0; j < 2; ++j) {
        part.b[j] = first.transposed ? half(first.right, byte(j) / 2, 2 * column) |
                                           half(first.right, byte(j) / 2 + 1, 2 * column) << 16
                                     : word(first.right, column, byte(j));
      }
      each[lane] = &part;
    }
    first.integers ? mma_i8(each) : mma_f16(each);
  }
  for (int lane = 0; lane < warp_size; ++lane) lanes[lane].product = {};
}

void shuffle(Operands operands) {
  for (void* own : operands) {
    auto& lane = *static_cast<Shuffle*>(own);
    lane.result = static_cast<Shuffle*>(operands[lane.lane & (warp_size - 1)])->value;
  }
}

void ballot(Operands operands) {
  Word votes = 0;
  for (int i = 0; i < warp_size; ++i) votes |= static_cast<Shuffle*>(operands[i])->value << i;
  for (void* own : operands) static_cast<Shuffle*>(own)->result = votes;
}

void load_matrices(Operands operands) {
  for (int lane = 0; lane < warp_size; ++lane) {
    auto& own = *static_cast<MatrixLoad*>(operands[lane]);
    for (int matrix = 0; matrix < 4; ++matrix) {
      const auto element = [&](int row, int column) -> Word {
        if (own.transposed) std::swap(row, column);
        return static_cast<MatrixLoad*>(operands[8 * matrix + row])->row[column];
      };
      own.result[matrix] = element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1)
                                                                 << 16;
    }
  }
}

void mma_i8(Operands operands) {
  multiply<4, int>(operands,
                   [](Word word, int i) { return static_cast<std::int8_t>(word >> 8 * i); });
}

void mma_f16(Operands operands) {
  multiply<2, float>(operands,
                     [](Word word, int i) { return f16_values[word >> 16 * i & 0xFFFF]; });
}

void mma_bf16(Operands operands) {
  multiply<2, float>(operands, [](Word word, int i) {
    return to_float(BF16{static_cast<std::uint16_t>(word >> 16 * i)});
  });
}

Word pack_f16(float low, float high) {
  return Word{round_to<F16>(high).bits} << 16 | round_to<F16>(low).bits;
}

Word fma_f16(Word a, Word b, Word c) {
  const auto half = [&](int shift) {
    return f16_values[a >> shift & 0xFFFF] * f16_values[b >> shift & 0xFFFF] +
           f16_values[c >> shift & 0xFFFF];
  };
  return pack_f16(half(0), half(16));
}

}  // namespace weir::stand_in
