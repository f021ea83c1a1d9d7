#include "weir/evaluate.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <condition_variable>
#include <future>
#include <mutex>
#include <numeric>

#include "base/error.h"
#include "cpu/kernels/kernels.h"
#include "cpu/runtime/processor.h"

namespace weir {
namespace {

/// One position's prediction. Its sums are in f32 over a run, and in f64 over the runs, so that
/// the many small terms are not lost.
class Prediction {
 public:
  Prediction(const cpu::Kernels& kernels, std::span<const float> logits)
      : kernels_(kernels),
        logits_(logits),
        top_(kernels.maximum(logits.data(), static_cast<int>(logits.size()))) {
    for_each_run([&](std::size_t, int, const float*, float sum) { total_ += sum; });
  }

  double logprob(Token token) const { return logits_[token] - log_total(); }
  std::ptrdiff_t best() const { return std::ranges::find(logits_, top_) - logits_.begin(); }

  double divergence_of(const Prediction& other) const {
    double sum = 0;
    for_each_run([&](std::size_t first, int count, const float* weights, float) {
      std::array<float, run> gaps;
      kernels_.blend(&logits_[first], 1, &other.logits_[first], -1, gaps.data(), count);
      float weighted = 0;
      kernels_.dots(gaps.data(), 1, weights, count, &weighted);
      sum += weighted;
    });
    return std::max(sum / total_ - (log_total() - other.log_total()), 0.0);
  }

 private:
  static constexpr std::size_t run = 512;

  double log_total() const { return top_ + std::log(total_); }

  /// Calls visit(first, count, the exponentials, their sum).
  void for_each_run(const auto& visit) const {
    const cpu::FlushDenormals mode;
    std::array<float, run> weights;
    for (std::size_t first = 0; first < logits_.size(); first += run) {
      const int count = static_cast<int>(std::min(run, logits_.size() - first));
      const float sum = kernels_.exponentiate(&logits_[first], top_, 1, weights.data(), count);
      visit(first, count, weights.data(), sum);
    }
  }

  const cpu::Kernels& kernels_;
  std::span<const float> logits_;
  float top_;
  double total_ = 0;
};

/// An engine's logits for a window, a row at a time. The engine works only while a row is awaited,
/// so no row is stored, and it does not compete with the engine that asks.
class Rows {
 public:
  Rows(Engine& engine, std::span<const Token> window, int first)
      : reading_(std::async(std::launch::async, [this, &engine, window, first] {
          const std::shared_ptr<void> at_end(nullptr, [this](void*) { give({}); });
          engine.logits(window, first, std::bind_front(&Rows::give, this));
        })) {
    await_row();
  }

  ~Rows() {
    const std::lock_guard lock(mutex_);
    is_abandoned_ = true;
    changed_.notify_all();
  }

  /// It lasts until the next call.
  std::span<const float> next() {
    if (std::exchange(has_begun_, true)) {
      const std::lock_guard lock(mutex_);
      row_.reset();
      changed_.notify_all();
    }
    const std::span<const float> row = await_row();
    if (row.empty()) reading_.get();  // Which throws, as it has ended early.
    return row;
  }

 private:
  std::span<const float> await_row() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return row_.has_value(); });
    return row_.value_or(std::span<const float>());
  }

  void give(std::span<const float> row) {
    std::unique_lock lock(mutex_);
    row_ = row;
    changed_.notify_all();
    changed_.wait(lock, [&] { return row.empty() || !row_ || is_abandoned_; });
  }

  bool has_begun_ = false;
  std::mutex mutex_;  ///< Guards the next two.
  std::optional<std::span<const float>> row_;
  bool is_abandoned_ = false;
  std::condition_variable changed_;
  std::future<void> reading_;  ///< Last, as it waits for the thread when it goes.
};

void check_comparable(const Model& model, const Model& reference, std::span<const Token> tokens) {
  if (model.info().vocabulary != reference.info().vocabulary ||
      model.detokenize(tokens) != reference.detokenize(tokens)) {
    fail(ErrorKind::bad_model, quote(model.info().name), " and ", quote(reference.info().name),
         " have different vocabularies; take the model's own source as its reference");
  }
}

}  // namespace

std::vector<std::vector<Token>> make_windows(const Model& model, std::string_view text, int size,
                                             std::optional<int> count) {
  if (size < 4)
    fail(ErrorKind::invalid_argument, "a window must have at least 4 tokens, not ", size);
  if (count && *count < 1)
    fail(ErrorKind::invalid_argument, "there must be at least 1 window, not ", *count);
  const std::vector<Token> tokens = model.tokenize(text);
  if (std::ssize(tokens) < size) {
    fail(ErrorKind::context_overflow, "the text has ", tokens.size(),
         " tokens, and one window takes ", size, "; give more text, or lower --window");
  }
  // The BOS token, if documents begin with one.
  const std::vector<Token> start = model.tokenize("");
  std::vector<std::vector<Token>> windows;
  for (auto next = tokens.begin(); tokens.end() - next >= size && std::ssize(windows) != count;
       next += size) {
    windows.emplace_back(next, next + size);
    if (!start.empty()) windows.back()[0] = start[0];
  }
  return windows;
}

Evaluation evaluate(Engine& engine, Engine* reference,
                    const std::vector<std::vector<Token>>& windows, const Observer& observer) {
  const cpu::Kernels& kernels = cpu::kernels_for(Isa::automatic);
  int tokens = 0;
  int agreements = 0;
  double loss = 0;
  double reference_loss = 0;
  std::vector<double> divergences;
  for (std::size_t index = 0; index < windows.size(); ++index) {
    const std::vector<Token>& window = windows[index];
    const int first = static_cast<int>(window.size()) / 2 + 1;
    std::optional<Rows> rows;
    if (reference && reference != &engine) {
      check_comparable(engine.model(), reference->model(), window);
      rows.emplace(*reference, window, first);
    }
    int scored = 0;
    engine.logits(window, first, [&](std::span<const float> logits) {
      const Prediction prediction(kernels, logits);
      const Token token = window[first + scored];
      loss -= prediction.logprob(token);
      if (reference) {
        const Prediction expected = rows ? Prediction(kernels, rows->next()) : prediction;
        reference_loss -= expected.logprob(token);
        divergences.push_back(expected.divergence_of(prediction));
        agreements += expected.best() == prediction.best();
      }
      ++scored;
    });
    tokens += scored;
    if (observer.progress) observer.progress("scoring", index + 1, windows.size());
  }
  if (tokens == 0) fail(ErrorKind::invalid_argument, "the windows hold no token to score");

  Evaluation result{.tokens = tokens, .perplexity = std::exp(loss / tokens)};
  if (reference) {
    std::ranges::sort(divergences);
    result.divergence = {
        .kl_mean = std::accumulate(divergences.begin(), divergences.end(), 0.0) / tokens,
        .kl_p99 = divergences[static_cast<std::size_t>(std::ceil(0.99 * tokens)) - 1],
        .top1_agreement = static_cast<double>(agreements) / tokens,
        .reference_perplexity = std::exp(reference_loss / tokens)};
  }
  return result;
}

}  // namespace weir
