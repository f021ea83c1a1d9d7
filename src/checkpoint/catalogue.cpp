#include "checkpoint/catalogue.h"

#include <exception>
#include <map>

#include "base/error.h"
#include "checkpoint/drafter.h"

namespace weir::checkpoint {
namespace {

class Catalogue : public Checkpoint {
 public:
  Catalogue(Config config, const std::function<Source(const TensorSpec&)>& find,
            std::function<TextAssets()> text)
      : config_(std::move(config)), text_(std::move(text)) {
    for_each_tensor(config_, [&](const TensorSpec& spec) { sources_[spec.name] = find(spec); });
    sources_.try_emplace("lm_head", sources_["embed_tokens"]);
    try {
      if (config_.mtp)
        for_each_mtp_tensor(config_,
                            [&](const TensorSpec& spec) { sources_[spec.name] = find(spec); });
    } catch (const Error&) {
      mtp_fault_ = std::current_exception();
    }
  }

  const Config& config() const override { return config_; }
  TextAssets text() const override { return text_(); }

  Source matrix(std::string_view name) const override {
    if (mtp_fault_ && name.starts_with("mtp.")) std::rethrow_exception(mtp_fault_);
    const auto found = sources_.find(name);
    if (found == sources_.end()) fail(ErrorKind::internal, "the model has no tensor ", quote(name));
    return found->second;
  }

  std::vector<float> vector(std::string_view name) const override {
    return read_all(*matrix(name));
  }

 private:
  Config config_;
  std::function<TextAssets()> text_;
  std::map<std::string, Source, std::less<>> sources_;
  std::exception_ptr mtp_fault_;
};

class Transformed : public MatrixSource {
 public:
  Transformed(Source source, float (*change)(float))
      : MatrixSource(source->rows(), source->columns(), FloatType::f32),
        source_(std::move(source)),
        change_(change) {}

  void read(int first_row, std::span<float> out) const override {
    source_->read(first_row, out);
    for (float& value : out) value = change_(value);
  }

 private:
  Source source_;
  float (*change_)(float);
};

}  // namespace

std::unique_ptr<Checkpoint> make_catalogue(Config config,
                                           const std::function<Source(const TensorSpec&)>& find,
                                           std::function<TextAssets()> text) {
  return std::make_unique<Catalogue>(std::move(config), find, std::move(text));
}

std::vector<float> read_all(const MatrixSource& source) {
  std::vector<float> values(source.size());
  source.read(0, values);
  return values;
}

Source transformed(Source source, float (*change)(float)) {
  return std::make_shared<Transformed>(std::move(source), change);
}

}  // namespace weir::checkpoint
