#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <unordered_map>

#include "cuda/gpu.h"

namespace weir::cuda {

constexpr std::size_t alignment = 256;  ///< Of every allocation.

/// Host memory that the GPU can copy to and from by itself.
std::shared_ptr<std::byte> allocate_pinned(Gpu& gpu, std::size_t bytes);

/// The GPU's work, in order.
///
/// Launches are held back in runs, which end at a copy or at a fixed length. A run that keeps
/// coming back with the same arguments, as those of decode and verification do, becomes a CUDA
/// graph.
class Queue {
 public:
  explicit Queue(Gpu& gpu);
  ~Queue();
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  /// How launches are sent. Neither changes a result.
  struct Manner {
    bool graphs = true;
    bool overlap = true;  ///< Where the GPU can.
  };

  void set_manner(Manner manner);

  /// A kernel that lists the most shared memory that there is must be told how much it has.
  template <class Args>
  void launch(Kernel<Args> kernel, std::int64_t blocks, std::type_identity_t<Args> args,
              int shared_bytes) {
    clear_padding(args);
    if (blocks > 0) record(kernel.id, blocks, shared_bytes, &args);
  }

  template <class Args>
  void launch(Kernel<Args> kernel, std::int64_t blocks, std::type_identity_t<Args> args) {
    launch(kernel, blocks, args, kernel_table[static_cast<int>(kernel.id)].shared_bytes);
  }

  /// `host` is free for reuse on return. Small uploads to consecutive addresses travel as one.
  void upload(std::span<const std::byte> host, std::byte* to);
  /// Waits for all that came before it.
  void download(const std::byte* from, std::span<std::byte> host);
  /// Between the device and pinned memory, which must be left alone until `finish`.
  void upload_pinned(const std::byte* host, std::byte* to, std::size_t bytes);
  void download_pinned(const std::byte* from, std::byte* host, std::size_t bytes);

  /// `await_mark` sends all that is queued, and waits only for what came before the mark.
  void mark();
  void await_mark();

  /// For a library's launch, which is to follow all that came before it.
  driver::Stream lend_stream();

  /// The seconds that the GPU takes over what `work` puts in the queue.
  double time(const std::function<void()>& work);

  void finish();
  /// Before memory is freed. A failure is left for the next call to throw.
  void drain() noexcept;

  /// The kernels that were launched since the last call.
  std::bitset<kernel_count> take_launched();

 private:
  struct Header {
    KernelId id;
    unsigned blocks;
    int shared_bytes;
  };

  struct Replay {
    std::int64_t sightings = 0;
    std::uint64_t last_use = 0;
    driver::Executable graph = nullptr;
  };

  /// Runs are told apart by their bytes. Without the builtin, some may not be recognised.
  template <class T>
  static void clear_padding([[maybe_unused]] T& value) {
#if __has_builtin(__builtin_clear_padding)
    __builtin_clear_padding(&value);
#endif
  }

  /// Given a large array, g++ 12 clears more than its padding. These have none between their parts.
  static void clear_padding(ProductArgs& args) {
    clear_padding(args.schedule);
    for (Target& target : args.targets) clear_padding(target);
  }

  static void clear_padding(EncodeArgs& args) {
    clear_padding(args.from);
    for (Encoding& target : args.targets) clear_padding(target);
  }

  static void clear_padding(FusedArgs& args) {
    clear_padding(args.product);
    clear_padding(args.from);
    for (Encoding& form : args.forms) clear_padding(form);
  }

  void record(KernelId id, std::int64_t blocks, int shared_bytes, const void* args);
  void turn_staging();
  void drop_graphs();
  void flush();
  void flush_upload();
  void flush_run();
  Replay& replay_of(const std::string& run);
  driver::Result send(std::string& run);
  /// Null if the driver has no memory for a graph.
  driver::Executable capture(std::string& run);

  Gpu& gpu_;
  std::shared_ptr<std::byte> staging_;
  driver::Stream stream_ = nullptr;
  Manner manner_;
  /// The host fills one half of `staging_` while the stream reads the other, up to its event.
  std::array<driver::Event, 2> emptied_{};
  driver::Event mark_ = nullptr;
  int half_ = 0;
  std::size_t staged_ = 0;  ///< Bytes of this half that the stream may still read.
  std::byte* upload_to_ = nullptr;
  std::size_t upload_bytes_ = 0;  ///< The last of those staged, if they have not been sent.
  std::string run_;               ///< Each launch's Header and arguments.
  int run_length_ = 0;
  bool idle_ = true;  ///< Whether nothing was launched since the last wait.
  std::unordered_map<std::string, Replay> replays_;
  std::uint64_t clock_ = 0;
  std::bitset<kernel_count> launched_;
};

}  // namespace weir::cuda
