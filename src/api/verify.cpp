#include "api/verify.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <utility>

#include "api/model_parts.h"
#include "base/ascii.h"
#include "base/error.h"
#include "checkpoint/damage.h"
#include "checkpoint/decision.h"
#include "hub/blob.h"
#include "os/file.h"

namespace weir::api {
namespace {

void check_hashes(const checkpoint::Manifest& manifest, int threads, const Observer& observer) {
  std::uint64_t total = 0;
  for (const auto& [path, hash] : manifest.entries) total += File(path).size();
  std::atomic<std::uint64_t> done = 0;
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < manifest.entries.size(); i = next++) {
      const auto& [path, hash] = manifest.entries[i];
      std::uint64_t counted = 0;
      const auto count = [&](std::uint64_t bytes) {
        done += bytes - std::exchange(counted, bytes);
      };
      const File file(path);
      const hub::FileInfo wanted{.size = file.size(), .sha256 = lower_case(hash)};
      if (hub::has_content(file, wanted, count)) continue;
      next = manifest.entries.size();
      fail(ErrorKind::bad_model, checkpoint::name_of(path), " does not have the SHA-256 that ",
           quote(manifest.name), " gives; download it again, or remove the manifest if you have ",
           "changed the model");
    }
  };
  const auto report = [&](std::uint64_t bytes) {
    if (observer.progress) observer.progress("verifying", bytes, total);
  };

  std::vector<std::future<void>> workers(std::min<std::size_t>(threads, manifest.entries.size()));
  for (auto& worker : workers) worker = std::async(std::launch::async, work);
  for (auto& worker : workers) {
    while (worker.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout) {
      report(std::min(done.load(), total - 1));
    }
    worker.get();
  }
  report(total);
}

}  // namespace

void verify_decider(const Model& model, int threads, const Observer& observer) {
  const checkpoint::DecisionConfig* decider = parts_of(model).checkpoint->decision();
  if (!decider) return;
  for (std::size_t i = 0; i < decider->code_tokens.size(); ++i) {
    const Token token = decider->code_tokens[i];
    if (parts_of(model).tokenizer.bytes(token) == decider->codes[i]) continue;
    fail(ErrorKind::bad_model, "the answer code ", quote(decider->codes[i]), " is not token ",
         token, ", as the decider's config says; take all the files from one model");
  }
  if (!decider->manifest) return;
  if (decider->manifest->entries.empty()) {
    return notify(observer, "no hash was checked, since ", quote(decider->manifest->name),
                  " gives none that Weir can read");
  }
  check_hashes(*decider->manifest, threads, observer);
}

}  // namespace weir::api
