#include "cuda/queue.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <limits>
#include <utility>

#include "base/error.h"

namespace weir::cuda {
namespace {

constexpr std::size_t staging_bytes = 48 << 20;  // A half: a prefill chunk of the 27B's embeddings.
constexpr int first_run = 32;  // The GPU starts on a step while the host is still describing it.
constexpr int longest_run = 512;
constexpr int sightings_for_graph = 3;
constexpr std::size_t max_replays = 512;

}  // namespace

std::shared_ptr<std::byte> allocate_pinned(Gpu& gpu, std::size_t bytes) {
  void* memory = nullptr;
  gpu.check_allocation(gpu.api().allocate_pinned(&memory, bytes), bytes, "pinned host");
  return {static_cast<std::byte*>(memory), [&gpu](std::byte* at) { gpu.api().free_pinned(at); }};
}

Queue::Queue(Gpu& gpu) : gpu_(gpu), staging_(allocate_pinned(gpu, 2 * staging_bytes)) {
  gpu.check(gpu.api().create_stream(&stream_, driver::non_blocking_stream));
  for (driver::Event* event : {&emptied_[0], &emptied_[1], &mark_})
    gpu.check(gpu.api().create_event(event, driver::untimed_event));
}

Queue::~Queue() {
  drain();
  drop_graphs();
  for (const driver::Event event : {emptied_[0], emptied_[1], mark_})
    gpu_.api().destroy_event(event);
  gpu_.api().destroy_stream(stream_);
}

void Queue::set_manner(Manner manner) {
  finish();
  drop_graphs();
  manner_ = manner;
}

void Queue::drop_graphs() {
  for (const auto& [run, replay] : std::exchange(replays_, {})) {
    if (replay.graph) gpu_.api().destroy_executable(replay.graph);
  }
}

void Queue::record(KernelId id, std::int64_t blocks, int shared_bytes, const void* args) {
  if (blocks > std::numeric_limits<int>::max()) {
    fail(ErrorKind::resources, "a step is too large for the GPU; lower --chunk");
  }
  flush_upload();
  const Header header{id, static_cast<unsigned>(blocks), shared_bytes};
  run_.append(reinterpret_cast<const char*>(&header), sizeof header);
  run_.append(static_cast<const char*>(args), kernel_table[static_cast<int>(id)].argument_bytes);
  launched_.set(static_cast<int>(id));
  if (++run_length_ == (idle_ ? first_run : longest_run)) flush_run();
}

void Queue::upload(std::span<const std::byte> host, std::byte* to) {
  flush_run();
  // Another allocation may begin here, and the driver refuses a copy that runs over two.
  if (reinterpret_cast<std::uintptr_t>(to) % alignment == 0) flush_upload();
  while (!host.empty()) {
    if (staged_ == staging_bytes) turn_staging();
    if (to != upload_to_ + upload_bytes_) flush_upload();
    if (upload_bytes_ == 0) upload_to_ = to;
    const std::size_t bytes = std::min(host.size(), staging_bytes - staged_);
    std::memcpy(staging_.get() + half_ * staging_bytes + staged_, host.data(), bytes);
    staged_ += bytes;
    upload_bytes_ += bytes;
    to += bytes;
    host = host.subspan(bytes);
  }
}

void Queue::turn_staging() {
  flush_upload();
  gpu_.check(gpu_.api().record_event(emptied_[half_], stream_));
  half_ ^= 1;
  staged_ = 0;
  gpu_.check(gpu_.api().await_event(emptied_[half_]));
}

void Queue::download(const std::byte* from, std::span<std::byte> host) {
  if (host.empty()) finish();
  // The stream has read all that was staged by the time that it writes there.
  for (std::size_t at = 0; at < host.size(); at += staging_bytes) {
    const std::size_t bytes = std::min(host.size() - at, staging_bytes);
    download_pinned(from + at, staging_.get(), bytes);
    finish();
    std::memcpy(&host[at], staging_.get(), bytes);
  }
}

void Queue::upload_pinned(const std::byte* host, std::byte* to, std::size_t bytes) {
  flush();
  gpu_.check(gpu_.api().upload(to, host, bytes, stream_));
}

void Queue::download_pinned(const std::byte* from, std::byte* host, std::size_t bytes) {
  flush();
  gpu_.check(gpu_.api().download(host, from, bytes, stream_));
}

void Queue::mark() {
  flush();
  gpu_.check(gpu_.api().record_event(mark_, stream_));
}

void Queue::await_mark() {
  flush();
  gpu_.check(gpu_.api().await_event(mark_));
}

/// The short runs between a prompt's products would only crowd decode's graphs out.
driver::Stream Queue::lend_stream() {
  flush_upload();
  run_length_ = 0;
  std::string run = std::exchange(run_, {});
  gpu_.check(send(run));
  return stream_;
}

double Queue::time(const std::function<void()>& work) {
  finish();
  const auto start = std::chrono::steady_clock::now();
  work();
  finish();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void Queue::finish() {
  flush();
  gpu_.check(gpu_.api().synchronise(stream_));
  staged_ = 0;
  idle_ = true;
}

void Queue::drain() noexcept {
  try {
    finish();
  } catch (...) {
    // The Gpu keeps it.
  }
}

std::bitset<kernel_count> Queue::take_launched() { return std::exchange(launched_, {}); }

void Queue::flush() {
  flush_upload();
  flush_run();
}

void Queue::flush_upload() {
  if (upload_bytes_ == 0) return;
  const std::size_t bytes = std::exchange(upload_bytes_, 0);
  gpu_.check(gpu_.api().upload(upload_to_, staging_.get() + half_ * staging_bytes + staged_ - bytes,
                               bytes, stream_));
}

void Queue::flush_run() {
  if (std::exchange(run_length_, 0) == 0) return;
  std::string run = std::exchange(run_, {});
  run_.reserve(run.size());
  idle_ = false;
  if (!manner_.graphs) return gpu_.check(send(run));
  Replay& replay = replay_of(run);
  if (++replay.sightings == sightings_for_graph) replay.graph = capture(run);
  gpu_.check(replay.graph ? gpu_.api().launch_graph(replay.graph, stream_) : send(run));
}

Queue::Replay& Queue::replay_of(const std::string& run) {
  Replay& replay = replays_[run];
  replay.last_use = ++clock_;
  if (replays_.size() > max_replays) {
    const auto oldest =
        std::ranges::min_element(replays_, {}, [](const auto& it) { return it.second.last_use; });
    if (oldest->second.graph) gpu_.api().destroy_executable(oldest->second.graph);
    replays_.erase(oldest);
  }
  return replay;
}

driver::Result Queue::send(std::string& run) {
  const driver::Api& api = gpu_.api();
  driver::Overlap overlap;
  for (std::size_t at = 0; at < run.size();) {
    Header header;
    std::memcpy(&header, &run[at], sizeof header);
    const KernelInfo& kernel = kernel_table[static_cast<int>(header.id)];
    const driver::Launch launch{
        .grid = {header.blocks, 1, 1},
        .block = {static_cast<unsigned>(kernel.threads), 1, 1},
        .shared_bytes = static_cast<unsigned>(header.shared_bytes),
        .stream = stream_,
        .attributes = &overlap,
        .attribute_count = at > 0 && manner_.overlap && gpu_.overlaps_kernels() ? 1U : 0U};
    void* args = &run[at + sizeof header];
    const driver::Result result = api.launch(&launch, gpu_.function(header.id), &args, nullptr);
    if (result != driver::success) return result;
    at += sizeof header + kernel.argument_bytes;
  }
  return driver::success;
}

driver::Executable Queue::capture(std::string& run) {
  const driver::Api& api = gpu_.api();
  driver::Graph graph = nullptr;
  driver::Executable executable = nullptr;
  gpu_.check(api.begin_capture(stream_, driver::thread_local_capture));
  driver::Result result = send(run);
  const driver::Result ended = api.end_capture(stream_, &graph);
  if (result == driver::success) result = ended;
  if (result == driver::success) result = api.instantiate(&executable, graph, 0);
  if (graph) api.destroy_graph(graph);
  if (result == driver::out_of_memory) return nullptr;
  gpu_.check(result);
  return executable;
}

}  // namespace weir::cuda
