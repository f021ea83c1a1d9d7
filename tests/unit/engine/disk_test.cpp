#ifndef _WIN32
#include <sys/resource.h>
#endif

#include <csignal>

#include "engine/rig.h"
#include "support/random.h"
#include "support/testing.h"

namespace weir::engine {
namespace {

namespace fs = std::filesystem;

/// A checkpoint with one value of one matrix changed.
class Retrained final : public checkpoint::Checkpoint {
 public:
  explicit Retrained(std::string name) : name_(std::move(name)) {}

  const checkpoint::Config& config() const override { return base_->config(); }
  checkpoint::TextAssets text() const override { return base_->text(); }
  std::shared_ptr<const MatrixSource> matrix(std::string_view name) const override {
    auto source = base_->matrix(name);
    if (name != name_) return source;
    test::Random random(0);
    auto changed = std::make_shared<test::MatrixInMemory>(random, source->rows(), source->columns(),
                                                          source->exact_type());
    source->read(0, changed->values);
    changed->values.back() += 1;
    return changed;
  }

 private:
  std::unique_ptr<checkpoint::Checkpoint> base_ = checkpoint::make_random("tiny-llama");
  std::string name_;
};

class DiskTier : public testing::Test {
 protected:
  std::vector<fs::path> files(const char* subfolder = "") const {
    std::vector<fs::path> found;
    for (const auto& entry : fs::recursive_directory_iterator(folder / subfolder)) {
      if (entry.is_regular_file()) found.push_back(entry.path());
    }
    std::ranges::sort(found);
    return found;
  }

  /// What a new engine reuses of the prompt. Its reply must be that of a cold run.
  int reused_after_restart() {
    Rig rig(options);
    const auto reply = rig.run(job(prompt, 3));
    notices = rig.notices;
    const auto cold = Rig({options.shape, options.quant, options.kv}).run(job(prompt, 3));
    EXPECT_TRUE(test::same_bits(reply->logprobs, cold->logprobs));
    return reply->timings.cache_n;
  }

  bool noticed(std::string_view words) const { return notices.find(words) != notices.npos; }

  test::TemporaryFolder parent;
  const fs::path folder = parent.path() / "made" / "cache";
  RigOptions options{.cached_pages = 64, .cached_slots = 16, .folder = folder.string()};
  test::Random random{0};
  std::vector<Token> prompt = random.tokens(200, tokens);
  std::string notices;
};

TEST_F(DiskTier, SurvivesARestartInFilesOfTheOwnerAlone) {
  for (const char* shape : {"tiny", "tiny-moe", "tiny-llama"}) {
    fs::remove_all(folder);
    options.shape = shape;
    EXPECT_EQ(reused_after_restart(), 0);
    EXPECT_EQ(reused_after_restart(), 199);
    EXPECT_EQ(notices, "");
  }
  ++prompt[150];
  EXPECT_EQ(reused_after_restart(), 128);  // Plain attention resumes at any whole page.
#ifndef _WIN32                             // Its rights are in lists, which these do not show.
  EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    EXPECT_EQ(entry.status().permissions() & ~fs::perms::owner_all, fs::perms::none) << entry;
  }
#endif
}

/// The stream's steps take no time by its clock, so each has the patience for one block at most.
TEST_F(DiskTier, RestoresBetweenTheStepsOfAStream) {
  prompt = random.tokens(1000, tokens);
  const auto cold = Rig(options).run(job(prompt, 3));
  Rig rig(options);
  rig.tick = {};
  const auto stream = rig.add(job({1, 2}, 8000));
  int steps = 0;
  const auto step = [&] {
    rig.step();
    EXPECT_EQ(std::ssize(stream->tokens), ++steps);
  };
  for (int i = 0; i < 3; ++i) step();

  const auto impatient = rig.add(job(prompt, 3));
  for (int i = 0; i < 5; ++i) step();
  impatient->cancelled = true;
  step();
  EXPECT_TRUE(impatient->tokens.empty());

  const std::vector replies{rig.add(job(prompt, 3)), rig.add(job(prompt, 3))};
  const int before = steps;
  while (!replies[1]->reason && !HasFailure()) step();
  EXPECT_GT(steps - before, 1000 / ops::page_size);
  for (const auto& reply : replies) {
    EXPECT_EQ(reply->timings.cache_n, 999);
    EXPECT_TRUE(test::same_bits(reply->logprobs, cold->logprobs));
  }
}

TEST_F(DiskTier, IsKeyedByTheWeightsThePrecisionAndTheSalt) {
  options.shape = "tiny-llama";
  reused_after_restart();
  for (const char* name : {"layers.1.mlp.down_proj", "embed_tokens", "no such matrix"}) {
    Rig rig(options, Retrained(name));
    EXPECT_EQ(rig.run(job(prompt, 1))->timings.cache_n, name[0] == 'n' ? 199 : 0) << name;
  }
  Job salted = job(prompt, 1);
  salted.salt = "tenant";
  EXPECT_EQ(Rig(options).run(std::move(salted))->timings.cache_n, 0);
  options.quant = Quant::q4;
  EXPECT_EQ(reused_after_restart(), 0);
  EXPECT_TRUE(noticed("made with other weights, other settings"));
  options.kv = Kv::q8;
  EXPECT_EQ(reused_after_restart(), 0);
  EXPECT_EQ(reused_after_restart(), 199);
}

TEST_F(DiskTier, SkipsAnUnsoundFileWithANoticeAndWritesItAgain) {
  const auto flip = [](std::streamoff at) {
    return [at](const fs::path& path) {
      std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
      const int byte = file.seekg(at).get();
      file.seekp(at).put(static_cast<char>(~byte));
    };
  };
  const std::vector<std::pair<std::function<void(const fs::path&)>, const char*>> damages = {
      {flip(0), "not Weir's"},
      {flip(8), "another version"},
      {flip(20), "another model or another prompt"},
      {flip(5000), "it is damaged"},
      {[](const fs::path& path) { fs::resize_file(path, 1000); }, "wrong length"},
      {[](const fs::path& path) { fs::resize_file(path, 0); }, "it is damaged"}};
  reused_after_restart();
  for (const char* subfolder : {"pages", "states"}) {
    for (const auto& [damage, words] : damages) {
      for (const fs::path& path : files(subfolder)) {
        if (path.string().ends_with("-128") || path.string().ends_with("-199")) damage(path);
      }
      EXPECT_EQ(reused_after_restart(), 0);
      EXPECT_TRUE(noticed(words)) << notices;
    }
  }
  EXPECT_EQ(reused_after_restart(), 199);
}

TEST_F(DiskTier, ClearsHalfWrittenFilesAndLeavesOthersAlone) {
  reused_after_restart();
  parent.write("made/cache/states/partial-abcdef", "weirstat");
  const fs::path other = parent.write("made/cache/pages/notes.txt", "mine");
  EXPECT_EQ(reused_after_restart(), 199);
  EXPECT_TRUE(noticed("left half-written") && noticed("that Weir did not write")) << notices;
  options.folder_bytes = 1;
  EXPECT_EQ(reused_after_restart(), 0);
  EXPECT_TRUE(noticed("larger than the folder's budget")) << notices;
  EXPECT_EQ(files(), std::vector{other});
}

#ifndef _WIN32  // It has no limit on the size of a file.
TEST_F(DiskTier, AWriteThatFailsLosesOnlyItsEntry) {
  reused_after_restart();
  const std::size_t saved = files().size();
  {
    Rig rig(options);
    rlimit before{};
    ::getrlimit(RLIMIT_FSIZE, &before);
    const rlimit full{1000, before.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    ::setrlimit(RLIMIT_FSIZE, &full);
    const auto reply = rig.run(job(random.tokens(100, tokens), 3));
    ::setrlimit(RLIMIT_FSIZE, &before);
    std::signal(SIGXFSZ, handler);
    EXPECT_EQ(reply->reason, FinishReason::length);
    EXPECT_NE(rig.notices.find("could not save"), std::string::npos);
  }
  EXPECT_EQ(files().size(), saved);
  EXPECT_EQ(reused_after_restart(), 199);
}
#endif

TEST_F(DiskTier, AFailedRequestIsNotSaved) {
  Rig rig(options);
  rig.add(job(prompt, 3))->after_token = [](Recorder&) { throw Error(ErrorKind::internal, "no"); };
  rig.drain();
  EXPECT_TRUE(files().empty());
}

TEST_F(DiskTier, TwoEnginesShareAFolderAndItsBudget) {
  options.folder_bytes = Rig({}).bytes(16, 8);
  Rig one(options);
  Rig two(options);
  for (int i = 0; i < 10; ++i) {
    prompt = random.tokens(200, tokens);
    (i % 2 ? one : two).run(job(prompt, 1));
    EXPECT_EQ((i % 2 ? two : one).run(job(prompt, 1))->timings.cache_n, 199);
    std::uint64_t bytes = 0;
    for (const fs::path& path : files()) bytes += fs::file_size(path);
    EXPECT_LE(bytes, options.folder_bytes + one.bytes(2, 1));
  }
  EXPECT_EQ(one.notices + two.notices, "");
}

TEST_F(DiskTier, LeavesRoomOnItsDiskAndGoesOnSaving) {
  constexpr std::uint64_t capacity = 160 << 10;
  std::uint64_t others = 0;
  const auto disk = [&](const fs::path&) {
    std::uint64_t used = others;
    for (const fs::path& file : files()) used += fs::file_size(file);
    return fs::space_info{capacity, capacity - used, capacity - used};
  };
  const auto note = [&](const std::string& notice) { notices += notice; };
  Folder saved(folder, {.bytes = 1 << 30, .disk = disk}, {}, note);
  const std::vector<std::byte> page(4000);
  for (int end = 1; end <= 100; ++end) {
    const Folder::Time time(std::chrono::seconds{end});
    ASSERT_TRUE(saved.write({end}, page, time, time));
    ASSERT_GE(disk(folder).available, capacity / 16);
  }
  EXPECT_TRUE(saved.has({70}) && !saved.has({50}));

  fs::remove_all(folder);
  others = capacity - 5000;
  Folder crowded(folder, {.bytes = 1 << 30, .disk = disk}, {}, note);
  EXPECT_FALSE(crowded.write({1}, page, {}, {}));
  EXPECT_TRUE(noticed("its disk is too full"));
}

TEST_F(DiskTier, RefusesAFolderThatItCannotUse) {
  options.folder = parent.write("file", "").string();
  EXPECT_TRUE(test::fails_with(ErrorKind::resources, "--cache-dir", [&] { Rig rig(options); }));
}

}  // namespace
}  // namespace weir::engine
