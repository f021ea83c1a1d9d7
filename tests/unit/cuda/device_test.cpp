// The CUDA back end on the stand-in, and the stand-in itself.

#include "cuda/device.h"

#include <array>
#include <csignal>
#include <numeric>
#include <thread>

#include "checks.h"
#include "cuda/kernels/common.h"
#include "cuda/kernels/list.h"
#include "cuda/kernels/ptx_sm90.h"
#include "cuda/pager.h"
#include "ops/conformance.h"
#include "stand_in/stand_in.h"
#include "support/random.h"
#include "support/testing.h"
#include "timed_model.h"

namespace weir::cuda {
namespace {

using stand_in::counts;
using stand_in::settings;
using test::fails_with;

class OnStandIn : public testing::Test {
 protected:
  OnStandIn() {
    settings() = {};
    counts() = {};
  }

  ~OnStandIn() override {
    EXPECT_EQ(counts().objects, 0);
    EXPECT_EQ(counts().device_bytes + counts().pinned_bytes, 0U);
  }

  static constexpr std::array<std::uint32_t, 1> image = {0xBA55ED50};
  Options options{.host_kernels = &cpu::kernels_for(Isa::automatic),
                  .self_check = false,
                  .warpgroups = true,
                  .library = WEIR_STAND_IN,
                  .image = {std::as_bytes(std::span(image)), 13},
                  .cublas_libraries = {WEIR_STAND_IN_CUBLAS}};
};

std::vector<float> fetch(ops::Device& device, const void* from, std::size_t count) {
  std::vector<float> out(count);
  device.download(from, std::as_writable_bytes(std::span(out)));
  return out;
}

bool has_notice(const Device& device, std::string_view words) {
  return device.notices().size() == 1 && device.notices()[0].find(words) != std::string::npos;
}

class Checks : public OnStandIn, public testing::WithParamInterface<test::Check> {};

INSTANTIATE_TEST_SUITE_P(StandIn, Checks, testing::ValuesIn(test::gpu_checks()),
                         [](const auto& each) { return each.param.name; });

TEST_P(Checks, Pass) {
  // Whole models add no kernel to what the others run in both orders.
  const std::string& name = GetParam().name;
  const bool once = name.starts_with("Model") || name.starts_with("Reply");
  for (const bool backwards : {true, false}) {
    settings().backwards = backwards;
    EXPECT_EQ(GetParam().run(options), "") << (backwards ? "backwards" : "forwards");
    if (once || HasFailure()) break;
  }
  EXPECT_EQ(counts().library_products > 0, GetParam().needs_cublas);
  if (name.starts_with("Reply")) {
#if __has_builtin(__builtin_clear_padding)  // Which the queue needs to recognise a run.
    EXPECT_GT(counts().replays, 0) << "decode is not replayed";
#endif
  }
}

TEST_F(OnStandIn, TheOrderOfThreadsChangesNoBit) {
  options.multiprocessors = 1;
  const auto device = make_device(options);
  for (const ops::ConformanceCase& test_case : ops::self_check_cases()) {
    settings().backwards = false;
    const auto forwards = test_case.run(*device);
    settings().backwards = true;
    EXPECT_TRUE(test_case.run(*device) == forwards) << test_case.name;
  }
}

TEST_F(OnStandIn, TheSelfCheckPassesOnEveryGeneration) {
  options.self_check = options.cublas = true;
  for (const int capability : {86, 90, 120}) {
    settings().capability = capability;
    const auto device = make_device(options);
    EXPECT_EQ(device->name(), "Stand-in (sm_" + std::to_string(capability) + ")");
    EXPECT_TRUE(device->notices().empty() && device->has_cublas());
  }
}

TEST_F(OnStandIn, TheSelfCheckNamesAnyKernelThatIsBroken) {
  options.self_check = true;
  options.graphs = options.overlap = false;  // So that it tries again only once.
  for (const KernelInfo& kernel : kernel_table) {
    settings().broken = kernel.name;
    if (settings().broken.starts_with("weir_probe")) continue;
    if (settings().broken == "weir_narrow_fused") {
      ASSERT_TRUE(has_notice(*make_device(options), "without fused products"));
    } else if (&kernel < kernel_table + portable_kernel_count) {
      ASSERT_TRUE(fails_with(ErrorKind::internal, kernel.name, [&] { make_device(options); }));
    } else {
      const auto device = make_device(options);
      ASSERT_TRUE(has_notice(*device, "without wgmma") && has_notice(*device, kernel.name));
    }
  }
}

TEST_F(OnStandIn, WhatFailsOnlyAsADependentLaunchRunsWithoutThat) {
  options.self_check = true;
  settings().broken = "weir_narrow";
  settings().broken_if_dependent = true;
  const auto device = make_device(options);
  EXPECT_TRUE(has_notice(*device, "runs without dependent launch"));
  EXPECT_EQ(disagreement(ops::projection_case({{ops::WeightFormat::q4}}, 1, 8, 64), *device), "");
}

TEST_F(OnStandIn, LaunchesAreDependentOnlyIfTheImageWaitsAndTheOptionsAllow) {
  const auto dependent_launches = [&] {
    counts().dependent_launches = 0;
    EXPECT_EQ(disagreement(ops::projection_case({{ops::WeightFormat::q4}}, 40, 8, 64),
                           *make_device(options)),
              "");
    return counts().dependent_launches;
  };
  EXPECT_GT(dependent_launches(), 0);
  settings().image = 89;
  EXPECT_EQ(dependent_launches(), 0);
  settings().image = 90;
  options.overlap = false;
  EXPECT_EQ(dependent_launches(), 0);
}

TEST_F(OnStandIn, SaysWhyItGoesWithoutCublasAndKeepsTheGpu) {
  options.self_check = options.cublas = true;
  const auto says = [&](std::string_view words) {
    const auto device = make_device(options);
    const auto prompt = ops::prompt_case({ops::WeightFormat::bf16, FloatType::bf16}, {33}, 64, 64);
    return has_notice(*device, words) && !device->has_cublas() &&
           disagreement(prompt, *device).empty();
  };
  for (const auto& [how, words] : {std::pair("cublasLtMatmul", "fails its self-check (result 0"),
                                   {"cublasLtMatmul, loudly", "gives status 13"},
                                   {"cublasLtMatmulAlgoGetHeuristic", "has no kernel"}}) {
    settings().broken = how;
    EXPECT_TRUE(says(words)) << how;
  }
  options.cublas_libraries = {"libweir-has-none.so", "libm.so.6"};
  EXPECT_TRUE(says("libm.so.6 has no cublasLtCreate"));
  options.cublas_libraries.pop_back();
  EXPECT_TRUE(says("there is no libweir-has-none.so"));
}

TEST_F(OnStandIn, ARowThatDecodesKeepsItsBitsBesideAPromptInTheLibrary) {
  const auto test_case =
      ops::prompt_case({ops::WeightFormat::bf16, FloatType::bf16}, {1, 40}, 64, 64);
  const auto own = test_case.run(*make_device(options));
  options.cublas = true;
  const auto library = test_case.run(*make_device(options));
  EXPECT_EQ(own[0], library[0]);
  EXPECT_EQ(own[1], library[1]);
  EXPECT_EQ(counts().library_products, 4);
}

TEST_F(OnStandIn, SaysWhyThereIsNoGpu) {
  const auto refused = [&](std::string_view words) {
    return fails_with(ErrorKind::resources, words, [&] { make_device(options); });
  };
  settings().version = 12080;
  EXPECT_TRUE(refused("is for CUDA 12; install one for CUDA 13"));
  options.image = {std::as_bytes(std::span("for another GPU")), 12};
  EXPECT_TRUE(refused("no kernels for Stand-in (sm_90); build it with nvcc"));
  options.image = {};
  EXPECT_TRUE(refused("-DWEIR_CUDA_ARCHITECTURES=90"));
  settings().capability = 75;
  EXPECT_TRUE(refused("(sm_75) is too old"));
  settings().capability = 0;
  EXPECT_TRUE(refused("shows no GPU"));
  options.library = "libm.so.6";
  EXPECT_TRUE(refused("has no cuInit"));
  options.library = "libweir-has-no-such-library.so";
  EXPECT_TRUE(refused("there is no NVIDIA driver"));
  EXPECT_FALSE(has_driver(options));
}

TEST_F(OnStandIn, RefusesHeadsThatAreTooLarge) {
  const auto device = make_device(options);
  EXPECT_TRUE(fails_with(ErrorKind::bad_model, "have 512", [&] {
    device->page_bytes({1, 1, 512});
  }));
  EXPECT_TRUE(fails_with(ErrorKind::bad_model, "have 192", [&] {
    device->state_bytes({1, 1, 64, 192});
  }));
}

TEST_F(OnStandIn, AStepThatRepeatsIsReplayedWithItsNewInputs) {
  const auto device = make_device(options);
  const auto x = device->allocate<float>(4);
  const auto y = device->allocate<float>(4);
  for (const float step : {0.F, 1.F, 2.F, 3.F, 4.F, 5.F}) {
    const std::vector<float> values = {step, 1, 2, 3};
    for (int i = 0; i < 4; ++i)
      device->upload(std::as_bytes(std::span(&values[i], 1)), x.data() + i);
    device->copy(x.data(), y.data(), 8);
    device->copy(x.data() + 2, y.data() + 2, 8);
    EXPECT_EQ(fetch(*device, y.data(), 4), values);
  }
  EXPECT_EQ(counts().launches, 4);
  EXPECT_EQ(counts().graphs, 1);
  EXPECT_EQ(counts().replays, 4);
  EXPECT_EQ(counts().uploads, 6);
}

TEST_F(OnStandIn, GraphsCanBeTurnedOff) {
  options.graphs = false;
  const auto device = make_device(options);
  const auto x = device->adopt<float>(std::vector{1.F, 2.F});
  for (int i = 0; i < 5; ++i) {
    device->copy(x.data(), x.data() + 1, 4);
    EXPECT_EQ(fetch(*device, x.data() + 1, 1)[0], 1);
  }
  EXPECT_EQ(counts().graphs, 0);
}

TEST_F(OnStandIn, AStepThatRepeatsRunsOnWhenThereIsNoMemoryForAGraph) {
  const auto device = make_device(options);
  const auto x = device->adopt<float>(std::vector{1.F, 2.F});
  settings().memory = counts().device_bytes;
  for (int i = 0; i < 5; ++i) {
    device->copy(x.data(), x.data() + 1, 4);
    EXPECT_EQ(fetch(*device, x.data() + 1, 1)[0], 1);
  }
  EXPECT_EQ(counts().launches, 5);
}

TEST_F(OnStandIn, UploadsToNeighbouringAllocationsTravelApart) {
  settings().adjacent = true;
  const auto device = make_device(options);
  const std::vector<float> values(128, 7);
  const auto first = device->adopt<float>(values);
  const auto second = device->adopt<float>(values);
  ASSERT_EQ(first.data() + first.size, second.data());
  EXPECT_EQ(fetch(*device, second.data(), second.size), values);
}

TEST_F(OnStandIn, WhatIsClaimedServesWhenAnotherProcessHasTakenTheRest) {
  constexpr std::size_t mib = 1 << 20;
  const auto device = make_device(options);
  device->claim({20 * mib, 80 * mib, 4 * mib});
  const std::size_t claimed = counts().device_bytes;
  settings().memory = claimed;
  for (const ops::ConformanceCase& test_case : ops::self_check_cases())
    EXPECT_EQ(disagreement(test_case, *device), "");

  // Pages and slots trade their share, and nothing else can take it.
  const auto all_else = device->allocate_bytes(device->available_memory());
  EXPECT_TRUE(fails_with(ErrorKind::resources, "GPU memory", [&] { device->allocate_bytes(mib); }));
  const std::vector<std::byte> bytes(4 * mib);
  const auto stores = {device->reserve_bytes(4 * mib), device->reserve_bytes(4 * mib)};
  for (const auto& store : stores) {
    device->upload(bytes, store.get());
    device->discard(store.get(), bytes.size());
  }
  EXPECT_EQ(counts().device_bytes, claimed);
}

TEST_F(OnStandIn, WeightsTakeOneHandleAndARangeOneGrant) {
  constexpr std::size_t mib = 1 << 20;
  make_device(options)->claim({});
  const int margins = std::exchange(counts().handles, 0);
  const auto device = make_device(options);
  device->claim({.weight_bytes = 64 * mib});
  const test::TimedModel model({"tiny-moe", "q8"}, *device, 64, 1, 1);
  EXPECT_EQ(counts().handles, margins + 1);
  EXPECT_EQ(counts().grants, 1);

  const auto activations = device->allocate_bytes(8 * mib);
  const auto state = device->reserve_bytes(8 * mib);
  device->copy(activations.get(), state.get(), 8 * mib);
  EXPECT_EQ(counts().grants, 3);
}

TEST_F(OnStandIn, CountsTheLaunchesOfDecode) {
  options.graphs = false;
  const auto counted = [&](const char* shape, int layers) {
    const auto device = make_device(options);
    test::TimedModel model({shape, "q4", layers}, *device, 64, 1, 1);
    counts().launches = 0;
    model.hash_of_reply(0, 1);
    return counts().launches;
  };
  // For one token and its draw. Layers repeat in fours, and their widths change no count.
  const auto launches = [&](const char* shape, int layers) {
    const int four = counted(shape, 4);
    return four + (layers / 4 - 1) * (counted(shape, 8) - four);
  };
  EXPECT_EQ(launches("tiny", 64), 356) << "the 27B";
  EXPECT_EQ(launches("tiny-moe", 40), 344) << "the 35B-A3B";
  EXPECT_EQ(launches("tiny-qwen4", 40), 772) << "Qwen4-35B-A3B";
  options.fuses = false;
  EXPECT_EQ(launches("tiny", 64), 613);
}

/// Every token chooses the last two experts, which at first are away.
TEST_F(OnStandIn, APromptLeavesItsMostUsedExpertsOnTheGpu) {
  const auto device = make_device(options);
  test::Random random(1);
  test::MatrixInMemory router(random, 6, 64);
  for (int i = 0; i < 6 * 64; ++i) router.values[i] = i < 4 * 64 ? 0 : 1;
  std::vector<std::unique_ptr<ops::Matrix>> matrices;
  const auto matrix = [&] {
    const auto source = std::make_shared<test::MatrixInMemory>(random, 64, 64);
    return matrices.emplace_back(device->defer(source, ops::WeightFormat::exact)).get();
  };
  std::vector<ops::FeedForward> routed(6);
  for (ops::FeedForward& expert : routed) expert = {matrix(), matrix(), matrix()};
  const auto cache = device->cache_experts(routed, 2, true);
  const auto steering = device->pack(router, ops::WeightFormat::exact);
  const ops::Experts experts{
      .router = steering.get(), .routed = routed, .active = 2, .cache = cache.get()};
  const auto x = device->adopt<float>(std::vector(40 * 64, 1.F));
  const auto run = [&](int tokens) {
    const auto sums = device->adopt<float>(std::vector(tokens * 64, 0.F));
    fetch(*device, sums.data(), 1);
    counts().uploads = 0;
    const ops::Segment segment{.rows = tokens};
    device->mix_experts({{x.data(), tokens, 64}, {}, {&segment, 1}}, experts,
                        {sums.data(), tokens, 64});
    return fetch(*device, sums.data(), 64);
  };

  const std::vector on_cpu = run(1);
  EXPECT_EQ(run(1), on_cpu);
  EXPECT_EQ(counts().uploads, 2) << "the processor's results";
  run(40);
  EXPECT_EQ(counts().uploads, 3) << "two experts, and the table";
  run(1);
  const std::vector on_gpu = run(1);
  EXPECT_EQ(counts().uploads, 0);
  for (int i = 0; i < 64; ++i) EXPECT_NEAR(on_gpu[i], on_cpu[i], 1e-4 * (1 + std::abs(on_cpu[i])));
}

TEST_F(OnStandIn, TheSpansOfManyDeepSegmentsTakeNoMoreMemoryThanThoseOfOne) {
  settings().broken = "weir_";  // The 27B's attention at its longest context is only planned.
  const auto device = make_device(options);
  const ops::Attention op{.shape = {24, 4, 256, true}};
  const std::vector<ops::Segment> segments(16, {.rows = 8, .position = 262'136});
  const auto on_device = device->adopt<ops::Segment>(segments);
  device->attend({std::span(segments).first(1), on_device.data()}, op);
  const std::size_t one = counts().device_bytes;
  device->attend({segments, on_device.data()}, op);
  EXPECT_EQ(counts().device_bytes, one);
}

TEST_F(OnStandIn, CopiesOutlastTheStagingBufferAndTheThread) {
  const auto device = make_device(options);
  std::vector<float> values(25 << 20);
  std::iota(values.begin(), values.end(), 0.F);
  const auto array = device->adopt<float>(values);
  std::thread([&] { EXPECT_TRUE(fetch(*device, array.data(), values.size()) == values); }).join();
}

TEST_F(OnStandIn, AFailureLastsButALackOfMemoryDoesNot) {
  const auto device = make_device(options);
  EXPECT_TRUE(fails_with(ErrorKind::resources, "3.0 GiB of GPU memory",
                         [&] { device->allocate_bytes(std::size_t{3} << 30); }));
  EXPECT_EQ(device->fault(), "");

  const auto x = device->allocate<float>(4);
  device->copy(x.data(), x.data() + 2, 12);
  const auto read = [&] { fetch(*device, x.data(), 1); };
  EXPECT_TRUE(fails_with(ErrorKind::internal, "outside device memory", read));
  EXPECT_TRUE(device->fault().starts_with("the GPU has failed"));
  EXPECT_TRUE(fails_with(ErrorKind::internal, device->fault(), read));
}

TEST_F(OnStandIn, AMatrixIsRepackedInPlaceAndItsMemoryIsReused) {
  const auto device = make_device(options);
  test::Random random(1);
  test::MatrixInMemory whole(random, 70, 300);
  const test::MatrixInMemory part(random, 32, 300);
  const auto bytes = [&](const ops::Matrix& matrix) {
    std::vector<std::byte> out;
    device->read_contents(matrix,
                          [&](auto piece) { out.insert(out.end(), piece.begin(), piece.end()); });
    return out;
  };
  for (const auto format : {ops::WeightFormat::q4, ops::WeightFormat::exact}) {
    const auto changed = device->pack(test::MatrixInMemory(whole), format);
    EXPECT_EQ(bytes(*changed).size(), device->place(whole, format).bytes);
    device->repack(part, *changed, 32);
    test::MatrixInMemory joined = whole;
    std::ranges::copy(part.values, joined.values.begin() + 32 * 300);
    EXPECT_EQ(bytes(*changed), bytes(*device->pack(joined, format)));
  }
  const std::size_t before = counts().device_bytes;
  for (int i = 0; i < 40; ++i) device->pack(whole, ops::WeightFormat::exact);
  EXPECT_EQ(counts().device_bytes, before);
}

TEST_F(OnStandIn, PagesTakeMemoryWhileAnyPartOfAGranuleIsInUse) {
  constexpr std::size_t granule = 64 << 10;
  constexpr std::size_t page = granule * 3 / 4;
  const auto device = make_device(options);
  const auto memory = device->reserve_bytes(100 * page);
  const ops::Store pages{memory.get(), page};
  const std::vector<float> values(page / sizeof(float), 7);
  EXPECT_EQ(counts().device_bytes, 0U);
  for (int i = 0; i < 4; ++i) device->upload(std::as_bytes(std::span(values)), pages[i]);
  EXPECT_EQ(counts().device_bytes, 3 * granule);

  device->discard(pages[0], page);
  device->discard(pages[0], page);
  device->discard(pages[2], page);
  EXPECT_EQ(counts().device_bytes, 3 * granule);
  device->upload(std::as_bytes(std::span(values)), pages[0]);
  device->discard(pages[1], page);
  EXPECT_EQ(counts().device_bytes, 2 * granule);
  EXPECT_EQ(fetch(*device, pages[0], values.size()), values);
  EXPECT_EQ(fetch(*device, pages[3], values.size()), values);
}

TEST_F(OnStandIn, SnapshotsMoveToTheHostAndBack) {
  // Each slot is written, left for the others, and read again.
  ops::Calls calls;
  for (int i = 0; i < 8; ++i) {
    calls.push_back({{.first_row = i,
                      .rows = 1,
                      .state_from = i < 4 ? ops::no_slot : i % 4,
                      .state_to = i % 4}});
  }
  const ops::ConformanceCase test_case = ops::delta_case({1, 4, 16, 16}, calls);
  const auto device = make_device(options);
  const auto roomy = test_case.run(*device);
  const int uploads = counts().uploads;
  settings().memory = driver_headroom + 2 * device->state_bytes({1, 4, 16, 16});
  EXPECT_EQ(test_case.run(*device), roomy);
  EXPECT_GT(counts().uploads, 2 * uploads);
  EXPECT_EQ(counts().pinnings, 2) << "for staging, and once for snapshots";
}

TEST_F(OnStandIn, MeasuresItsCeilings) {
  settings().memory = driver_headroom;
  const Ceilings ceilings = make_device(options)->measure_ceilings();
  EXPECT_GT(ceilings.read_bytes_per_second, 0);
  EXPECT_GT(ceilings.int8_operations_per_second, 0);
}

TEST(Spans, CoverEveryPositionOnce) {
  for (int span = 0; span_start(span) < 1 << 24; ++span) {
    ASSERT_EQ(span_start(span) % tile_positions, 0);
    ASSERT_EQ(span_of(span_start(span)), span);
    ASSERT_EQ(span_of(span_start(span + 1) - 1), span);
  }
}

// The stand-in is worth only as much as it catches.

std::string run(const std::function<void()>& body) {
  const auto kernel = [&] {
    kernels::await_inputs();
    body();
  };
  const std::string failure = stand_in::run_grid(kernel, 1, 64, 256);
  return failure.substr(0, failure.find(" in block"));
}

TEST_F(OnStandIn, CatchesWhatAGpuMightLetPass) {
  using namespace kernels;
  const auto device = make_device(options);
  const auto array = device->allocate<float>(8);
  float* x = array.data();
  float on_host = 0;
  EXPECT_EQ(run([&] { store(x + 7, load(x)); }), "");
  EXPECT_EQ(run([&] { load(x + 8); }), "an access outside device memory");
  EXPECT_EQ(run([&] { store(x - 1, 0.F); }), "an access outside device memory");
  EXPECT_EQ(run([&] { load(&on_host); }), "an access outside device memory");
  EXPECT_EQ(run([&] { load(as<Floats<4>>(x + 2)); }), "a misaligned access");
  EXPECT_EQ(run([] { shared_memory<float[65]>(); }), "an access outside shared memory");
  EXPECT_EQ(run([&] { copy_async(&shared_memory<Words<4>>(), x); }),
            "an end with a copy under way");
  EXPECT_EQ(run([] { lane_index() < 31 && ballot(true); }),
            "a warp whose lanes wait for different things");
  const auto barrier = [] {
    if (thread_index() == 0) make_barrier(shared_memory<Barrier>(), 3);
    sync_block();
    if (lane_index() == 0) arrive(shared_memory<Barrier>());
    await_phase(shared_memory<Barrier>(), 0);
  };
  EXPECT_EQ(run(barrier), "a wait for a phase that never ends");
  EXPECT_TRUE(stand_in::run_grid([&] { load(x); }, 1, 32, 0).starts_with("an access before"));
  const auto crash = [&] {
    std::signal(SIGSEGV, SIG_DFL);  // It is meant to, so no sanitizer is to report it.
    *static_cast<volatile float*>(x) = 0;
  };
  EXPECT_DEATH(crash(), "");
}

TEST_F(OnStandIn, ShowsAMissingBarrierInOneOrderOrTheOther) {
  using namespace kernels;
  for (const int writer : {0, 63}) {
    for (const bool barrier : {true, false}) {
      int wrong = 0;
      for (const bool backwards : {false, true}) {
        settings().backwards = backwards;
        run([&] {
          if (thread_index() == writer) shared_memory<float>() = 1;
          if (barrier) sync_block();
          wrong += shared_memory<float>() != 1;
        });
      }
      EXPECT_EQ(wrong, barrier ? 0 : 63);
    }
  }
}

}  // namespace
}  // namespace weir::cuda
