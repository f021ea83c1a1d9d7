#include "checkpoint/catalogue.h"

#include <algorithm>
#include <exception>
#include <map>

#include "base/error.h"
#include "checkpoint/drafter.h"
#include "weights/computed_source.h"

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
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::bad_model) throw;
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

 private:
  Config config_;
  std::function<TextAssets()> text_;
  std::map<std::string, Source, std::less<>> sources_;
  std::exception_ptr mtp_fault_;
};

}  // namespace

std::unique_ptr<Checkpoint> make_catalogue(Config config,
                                           const std::function<Source(const TensorSpec&)>& find,
                                           std::function<TextAssets()> text) {
  return std::make_unique<Catalogue>(std::move(config), find, std::move(text));
}

std::vector<float> Checkpoint::vector(std::string_view name) const {
  return read_all(*matrix(name));
}

std::vector<float> read_all(const MatrixSource& source) {
  std::vector<float> values(source.size());
  source.read(0, values);
  return values;
}

bool for_each_band(const MatrixSource& source,
                   const std::function<bool(int, std::span<const float>)>& visit) {
  constexpr int rows = 64;
  std::vector<float> values;
  for (int row = 0; row < source.rows(); row += rows) {
    values.resize(static_cast<std::size_t>(std::min(rows, source.rows() - row)) * source.columns());
    source.read(row, values);
    if (!visit(row, values)) return false;
  }
  return true;
}

Source transformed(const Source& source, std::function<float(float)> change) {
  const auto read = [source, change = std::move(change)](int row, std::span<float> out) {
    source->read(row, out);
    for (float& value : out) value = change(value);
  };
  return std::make_shared<ComputedSource>(source->rows(), source->columns(), FloatType::f32, read);
}

}  // namespace weir::checkpoint
