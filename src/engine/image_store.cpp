#include "engine/image_store.h"

#include <algorithm>
#include <utility>

namespace weir::engine {
namespace {

using model::end_of;

/// Tenants share nothing.
Hash name_of(const PromptImage& placed, const Job& job) {
  return hash(placed.image.digest(), std::as_bytes(std::span(job.salt)));
}

}  // namespace

std::vector<Token> ImageStore::keys(const Job& job) const {
  std::vector<Token> keys = job.prompt;
  for (const PromptImage& placed : job.images) {
    // The words begin a token early, so that 62 bits agree before any of the image is reused.
    for (int at = placed.position - 1; at < end_of(placed); ++at) {
      const std::array<std::uint64_t, 3> with{encoder_->identity(), static_cast<std::uint64_t>(at),
                                              static_cast<std::uint64_t>(keys[at])};
      keys[at] =
          ~static_cast<Token>(hash(placed.image.digest(), std::as_bytes(std::span(with)))[0] >> 33);
    }
  }
  return keys;
}

bool ImageStore::prepare(const Sequence& sequence, int count, Deadline deadline) {
  const int first = sequence.lease().computed;
  for (const PromptImage& placed : sequence.job().images) {
    if (end_of(placed) <= first || placed.position >= first + count) continue;
    const Hash name = name_of(placed, sequence.job());
    if (held_.contains(name) && begun_ != name) continue;
    // Another's image fails its own sequence alone, when that begins it again.
    if (begun_ && begun_ != name) {
      try {
        if (!encode_until(deadline)) return false;
      } catch (const std::exception&) {
        return false;
      }
    }
    if (!begun_) begin(placed, name);
    if (!encode_until(deadline)) return false;
  }
  return true;
}

void ImageStore::begin(const PromptImage& placed, const Hash& name) {
  const int rows = model::count_tokens(placed.image);
  const auto embeddings =
      device_.allocate<float>(static_cast<std::size_t>(rows) * width_ * encoder_->planes());
  encoder_->begin(placed.image, {embeddings.data(), rows, width_});
  held_.emplace(name, embeddings);
  begun_ = name;
  band_ = model::ImageEncoder::least_band;
  dearest_ = {};
}

/// A large band is faster, but the last one runs over the deadline. So it is sized to take a third
/// of the time in the dearest stage. It grows slowly, as that stage may be still to come.
bool ImageStore::encode_until(Deadline deadline) try {
  constexpr int least = model::ImageEncoder::least_band;
  auto now = clock_();
  const auto allowed = deadline - now;
  if (now >= deadline) return false;
  dearest_ *= 0.95;
  while (now < deadline) {
    if (encoder_->advance(band_)) {
      begun_.reset();
      return true;
    }
    const auto before = std::exchange(now, clock_());
    dearest_ = std::max(dearest_, std::chrono::duration<double>(now - before) / band_);
  }
  band_ = least * std::max(1, static_cast<int>(
                                  std::min<double>(allowed / 3 / dearest_, band_ + least) / least));
  return false;
} catch (...) {
  abandon();
  throw;
}

void ImageStore::abandon() {
  encoder_->abandon();
  held_.erase(*std::exchange(begun_, std::nullopt));
}

std::vector<model::ImageSpan> ImageStore::spans(const Sequence& sequence) const {
  std::vector<model::ImageSpan> spans;
  for (const PromptImage& placed : sequence.job().images) {
    const bool is_done = end_of(placed) <= sequence.lease().computed;
    const auto found = is_done ? held_.end() : held_.find(name_of(placed, sequence.job()));
    const bool is_ready = found != held_.end() && found->first != begun_;
    spans.push_back({placed.position, placed.image.height() / model::token_pixels,
                     placed.image.width() / model::token_pixels,
                     is_ready ? found->second.data() : nullptr, encoder_->planes()});
  }
  return spans;
}

void ImageStore::move_needed(const Sequence& sequence, Held& needed) {
  for (const PromptImage& placed : sequence.job().images) {
    if (end_of(placed) > sequence.lease().computed) {
      needed.insert(held_.extract(name_of(placed, sequence.job())));
    }
  }
}

}  // namespace weir::engine
