#include "checkpoint/gguf/hadamard.h"

#include <algorithm>
#include <bit>

#include "checkpoint/damage.h"
#include "weights/views.h"

namespace weir::checkpoint::gguf {
namespace {

/// Q2_0 has a scale for each 64 weights, and Bonsai's have one for each 128, written twice. With
/// each pair as one, this packing gives the bits and takes the memory of the other two.
class PairedScales final : public CodedSource {
 public:
  /// The source itself, unless its first row is like that. Before the download, it is taken to be.
  static Source of(const Source& source, bool is_remote) {
    if (source->stored_type() != "Q2_0" || source->columns() % (2 * half) != 0) return source;
    Coding coding = source->coded()->coding();
    CodedRow row(coding, source->columns());
    if (!is_remote) source->coded()->read_codes(0, {&row, 1});
    coding.span = 2 * half;
    return pair(row) ? std::make_shared<PairedScales>(source, coding) : source;
  }

  PairedScales(Source source, const Coding& coding)
      : CodedSource(source->rows(), source->columns(), coding), source_(std::move(source)) {}

  void read_codes(int first_row, std::span<CodedRow> out) const override {
    std::vector stored(out.size(), CodedRow(source_->coded()->coding(), columns()));
    source_->coded()->read_codes(first_row, stored);
    for (std::size_t r = 0; r < out.size(); ++r) {
      if (!pair(stored[r]))
        damaged("a ternary tensor's scales change their grouping at row ", first_row + r);
      out[r].codes.swap(stored[r].codes);
      out[r].scales.swap(stored[r].scales);
    }
  }

 private:
  static constexpr int half = 64;

  /// A half whose scale is 0 holds only zeros.
  static bool pair(CodedRow& row) {
    for (std::size_t i = 0; i < row.scales.size(); i += 2) {
      const float first = row.scales[i], second = row.scales[i + 1];
      if (first != second && first != 0 && second != 0) return false;
      if (first != second) std::fill_n(&row.codes[(first == 0 ? i : i + 1) * half], half, 1);
      row.scales[i / 2] = first != 0 ? first : second;
    }
    row.scales.resize(row.scales.size() / 2);
    return true;
  }

  Source source_;
};

}  // namespace

Hadamard::Hadamard(const Contents& contents, const Config& config) : contents_(contents) {
  constexpr std::string_view prefix = "prism.hadamard.";
  const auto first = contents.fields.lower_bound(prefix);
  if (first == contents.fields.end() || !first->first.starts_with(prefix)) return;
  const auto field = [&](std::string_view key) { return contents[concat(prefix, key)]; };
  const auto require = [&](std::string_view key, std::initializer_list<std::string_view> known) {
    const std::string value = field(key).string();
    if (std::ranges::count(known, value) == 0)
      unsupported("rotated weights whose ", quote(key), " is ", quote(value));
  };
  if (const auto version = field("version").integer(0, INT32_MAX); version < 1 || version > 2) {
    unsupported("rotated weights of version ", version);
  }
  require("transform", {"normalized-sylvester-walsh-hadamard"});
  require("axis", {"input-last-dimension"});
  require("sign_mode", {"explicit", "identity"});
  block_ = static_cast<int>(field("block_size").integer(1, max_width));
  if (!std::has_single_bit<unsigned>(block_)) damaged("the rotation has blocks of ", block_);

  has_signs_ = field("sign_mode").string() == "explicit";
  const std::vector<std::int32_t> signs = field("sign_values").integers(-1, 1);
  std::span left = signs;
  for (const std::size_t width : field("sign_widths").integers(1, max_width)) {
    if (!has_signs_) break;
    if (width > left.size() || std::ranges::count(left.first(width), 0) > 0) {
      damaged("the rotation's 'sign_values' do not match its 'sign_widths'");
    }
    by_width_[static_cast<int>(width)] = std::make_shared<InputRotation>(
        InputRotation{block_, {left.begin(), left.begin() + static_cast<int>(width)}});
    left = left.subspan(width);
  }
  // An embedding is turned back as a row of any other matrix is.
  for (const char* key : {"weight_names", "inverse_weight_names"}) {
    for (std::string& name : field(key).strings()) rotated_.insert(std::move(name));
  }

  const Field grouped = field("gdn_v_grouped");
  if (!grouped || grouped.integer(0, 1) == 0 || !config.delta.tiled_heads) return;
  const int size = config.delta.value_size;
  value_order_.resize(config.delta.value_heads * size);
  for (int column = 0; column < std::ssize(value_order_); ++column) {
    value_order_[grouped_head(config.delta, column / size) * size + column % size] = column;
  }
}

std::shared_ptr<const InputRotation> Hadamard::rotation(int width) const {
  std::shared_ptr<const InputRotation>& found = by_width_[width];
  if (width % block_ != 0 || (!found && has_signs_))
    damaged("the file has no rotation for ", width, " columns");
  if (!found)
    found = std::make_shared<InputRotation>(InputRotation{block_, std::vector(width, 1.F)});
  return found;
}

Source Hadamard::apply(const std::string& tensor, const Source& stored) const {
  if (!rotated_.contains(tensor)) return stored;
  const bool is_remote = contents_.tensors.at(tensor).start.file->is_remote();
  return in_basis(PairedScales::of(stored, is_remote),
                  {tensor.ends_with(".ssm_out.weight") ? value_order_ : std::vector<int>(),
                   rotation(stored->columns())});
}

}  // namespace weir::checkpoint::gguf
