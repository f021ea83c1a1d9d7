#include "cpu/formats/coded_layout.h"

#include <algorithm>

#include "base/error.h"

namespace weir::cpu {
namespace {

ScaleMap map_scales(const Coding& coding) {
  const int spans = block_columns / coding.span * panel_rows;
  const int groups = block_columns / coding.group * panel_rows;
  const bool own_sub_offsets =
      coding.has_sub_offsets() && coding.sub_scale != Coding::SubScale::uint4;
  ScaleMap map{.offsets = spans * bytes_of(coding.scale_type)};
  map.sub_scales = map.offsets + (coding.offset == Coding::Offset::none ? 0 : spans * 2);
  map.sub_offsets = map.sub_scales + (coding.sub_scale == Coding::SubScale::none ? 0 : groups);
  map.bytes = map.sub_offsets + (own_sub_offsets ? groups : 0);
  return map;
}

bool is_ternary(const Coding& coding, const ColumnBasis& basis) {
  return coding.bits == 2 && coding.zero == 1 && coding.span >= ternary_columns && basis.rotation &&
         basis.rotation->block >= ternary_columns;
}

CodeFormat choose_format(const Coding& coding, bool rotated, const ColumnBasis& basis) {
  const bool table = coding.levels == Coding::Levels::table;
  const auto [lowest, highest] = std::ranges::minmax(coding.table);
  // Only the rare lattice types have tables of 3 bits, so they all share the wide forms.
  const bool wide = highest - lowest >= 32 || coding.bits == 3;
  const CodeForm::Levels levels = !table ? CodeForm::plain
                                  : wide ? CodeForm::wide
                                         : CodeForm::narrow;
  const CodeForm* form =
      std::ranges::find(forms::all, CodeForm{coding.bits, coding.group, levels, coding.sub_scale,
                                             coding.offset, rotated, is_ternary(coding, basis)});
  if (form == std::end(forms::all)) fail(ErrorKind::internal, "no panel holds ", coding.name);
  CodeFormat format{.form = static_cast<int>(form - forms::all),
                    .span = coding.span,
                    .scale_type = coding.scale_type,
                    .bias = form->is_signed() ? 0
                            : table           ? -lowest
                                              : coding.zero,
                    .map = map_scales(coding)};
  std::ranges::transform(coding.table, format.table,
                         [&](int level) { return level + format.bias; });
  return format;
}

int padded(int columns, bool rotated) {
  return round_up(columns, rotated ? rotation_columns : group_columns);
}

Layout::Description describe(const Coding& coding, bool rotated, int columns,
                             const ColumnBasis& basis) {
  const CodeFormat format = choose_format(coding, rotated, basis);
  const CodeForm& form = forms::all[format.form];
  const int groups = padded(columns, rotated) / group_columns;
  return {.type = coding.name,
          .coding = {.kind = rotated        ? InputCoding::rotated
                             : form.ternary ? InputCoding::whole
                                            : InputCoding::grouped,
                     .limit = form.is_small() ? small_input_limit : 127,
                     .group = form.ternary ? ternary_columns : form.group,
                     .bias = format.bias,
                     .is_signed = form.is_signed(),
                     .is_small = form.is_small()},
          .size = {std::size_t{1} * divide_up(groups, block_groups) * format.map.bytes, form.bits,
                   groups},
          .basis = basis};
}

}  // namespace

CodedLayout::CodedLayout(const Coding& coding, bool rotated, int columns, const ColumnBasis& basis)
    : Layout(describe(coding, rotated, columns, basis)),
      format_(choose_format(coding, rotated, basis)),
      padded_columns_(padded(columns, rotated)) {}

void CodedLayout::multiply(const Kernels& kernels, PanelProduct product) const {
  product.columns = padded_columns_;
  kernels.multiply_codes(format_, product);
}

}  // namespace weir::cpu
