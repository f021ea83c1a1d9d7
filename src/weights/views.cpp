#include "weights/views.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "weights/computed_source.h"

namespace weir {
namespace {

/// Which rows of a source a view has.
struct RowPicks {
  /// Calls visit(source's row, how many rows came before, count) for each run of neighbours.
  void for_each_run(int first_row, std::size_t rows, const auto& visit) const {
    for (int done = 0, count = 0; std::cmp_less(done, rows); done += count) {
      const int start = row_of(first_row + done);
      count = 1;
      while (std::cmp_less(done + count, rows) && row_of(first_row + done + count) == start + count)
        ++count;
      visit(start, static_cast<std::size_t>(done), static_cast<std::size_t>(count));
    }
  }

  void expect(int first_row, int rows) const {
    for_each_run(first_row, rows, [&](int row, std::size_t, std::size_t count) {
      source->expect(row, static_cast<int>(count));
    });
  }

  Source source;
  IndexMap row_of;
};

class PickedFloats final : public MatrixSource {
 public:
  PickedFloats(int rows, RowPicks picks)
      : MatrixSource(rows, picks.source->columns(), picks.source->exact_type()),
        picks_(std::move(picks)) {}

  void expect(int first_row, int count) const override { picks_.expect(first_row, count); }

  void read(int first_row, std::span<float> out) const override {
    const std::size_t width = columns();
    picks_.for_each_run(first_row, out.size() / width, [&](int row, auto done, auto count) {
      picks_.source->read(row, out.subspan(done * width, count * width));
    });
  }

 private:
  RowPicks picks_;
};

class PickedCodes final : public CodedSource {
 public:
  PickedCodes(int rows, RowPicks picks, ColumnBasis basis)
      : CodedSource(rows, picks.source->columns(), picks.source->coded()->coding(),
                    std::move(basis)),
        picks_(std::move(picks)),
        inner_(*picks_.source->coded()) {}

  void expect(int first_row, int count) const override { picks_.expect(first_row, count); }

  void read_codes(int first_row, std::span<CodedRow> out) const override {
    picks_.for_each_run(first_row, out.size(), [&](int row, auto done, auto count) {
      inner_.read_codes(row, out.subspan(done, count));
    });
  }

  std::optional<CompactForm> compact_form() const override { return inner_.compact_form(); }

  void read_compact(int first_row, std::span<std::byte> out) const override {
    const std::size_t bytes = compact_form().value().row_bytes;
    picks_.for_each_run(first_row, out.size() / bytes, [&](int row, auto done, auto count) {
      inner_.read_compact(row, out.subspan(done * bytes, count * bytes));
    });
  }

 private:
  RowPicks picks_;
  const CodedSource& inner_;
};

FloatType common_type(const MatrixSource& one, FloatType other) {
  return one.exact_type() == other ? other : FloatType::f32;
}

class Stacked final : public MatrixSource {
 public:
  Stacked(std::vector<Source> parts, std::vector<int> ends, FloatType type)
      : MatrixSource(ends.back(), parts[0]->columns(), type),
        parts_(std::move(parts)),
        ends_(std::move(ends)) {}

  std::string_view stored_type() const override { return parts_[0]->stored_type(); }

  void expect(int first_row, int count) const override {
    for_each_part(first_row, count,
                  [](const MatrixSource& part, int row, int rows) { part.expect(row, rows); });
  }

  void read(int first_row, std::span<float> out) const override {
    const std::size_t width = columns();
    for_each_part(first_row, static_cast<int>(out.size() / width),
                  [&](const MatrixSource& part, int row, int rows) {
                    part.read(row, out.first(rows * width));
                    out = out.subspan(rows * width);
                  });
  }

 private:
  template <class Visit>
  void for_each_part(int row, int count, const Visit& visit) const {
    auto end = std::ranges::upper_bound(ends_, row);
    for (const int last = row + count; row < last; row = *end++) {
      const MatrixSource& part = *parts_[end - ends_.begin()];
      visit(part, row - (*end - part.rows()), std::min(last, *end) - row);
    }
  }

  std::vector<Source> parts_;
  std::vector<int> ends_;
};

class Transposed final : public MatrixSource {
 public:
  Transposed(Source source, int first_column, int count)
      : MatrixSource(count, source->rows(), source->exact_type()),
        source_(std::move(source)),
        first_column_(first_column) {}

  void expect(int, int) const override { source_->expect(0, columns()); }

  void read(int first_row, std::span<float> out) const override {
    const std::size_t count = out.size() / columns();
    const auto whole = borrow(count);
    for (std::size_t column = 0; std::cmp_less(column, columns()); ++column) {
      const float* from = whole->data() + column * source_->columns() + first_column_ + first_row;
      for (std::size_t r = 0; r < count; ++r) out[r * columns() + column] = from[r];
    }
  }

 private:
  std::shared_ptr<const std::vector<float>> borrow(std::size_t count) const {
    const std::lock_guard lock(mutex_);
    if (!whole_) {
      std::vector<float> values(source_->size());
      source_->read(0, values);
      whole_ = std::make_shared<const std::vector<float>>(std::move(values));
      rows_left_ = rows();
    }
    rows_left_ -= static_cast<std::int64_t>(count);
    return rows_left_ > 0 ? whole_ : std::move(whole_);
  }

  Source source_;
  int first_column_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const std::vector<float>> whole_;
  mutable std::int64_t rows_left_ = 0;
};

}  // namespace

Source picked_rows(Source source, int rows, IndexMap row_of) {
  const CodedSource* coded = source->coded();
  RowPicks picks{std::move(source), std::move(row_of)};
  if (coded) return std::make_shared<PickedCodes>(rows, std::move(picks), coded->basis());
  return std::make_shared<PickedFloats>(rows, std::move(picks));
}

Source picked_columns(const Source& source, int columns, IndexMap column_of) {
  const auto read = [=, column_of = std::move(column_of)](int row, std::span<float> out) {
    std::vector<float> stored(source->columns());
    for (; !out.empty(); out = out.subspan(columns)) {
      source->read(row++, stored);
      for (int j = 0; j < columns; ++j) out[j] = stored[column_of(j)];
    }
  };
  return std::make_shared<ComputedSource>(source->rows(), columns, source->exact_type(), read);
}

Source stacked(std::vector<Source> parts) {
  std::vector<int> ends;
  FloatType type = parts[0]->exact_type();
  for (const Source& part : parts) {
    ends.push_back((ends.empty() ? 0 : ends.back()) + part->rows());
    type = common_type(*part, type);
  }
  return std::make_shared<Stacked>(std::move(parts), std::move(ends), type);
}

Source side_by_side(const Source& left, const Source& right) {
  const auto read = [left, right](int first_row, std::span<float> out) {
    for (int row = first_row; !out.empty(); ++row) {
      for (const Source& part : {left, right}) {
        part->read(row, out.first(part->columns()));
        out = out.subspan(part->columns());
      }
    }
  };
  return std::make_shared<ComputedSource>(left->rows(), left->columns() + right->columns(),
                                          common_type(*left, right->exact_type()), read);
}

Source transposed(Source source, int first_column, int count) {
  return std::make_shared<Transposed>(std::move(source), first_column, count);
}

Source in_basis(Source source, const ColumnBasis& basis) {
  const int rows = source->rows();
  if (source->coded() && source->coded()->coding().levels != Coding::Levels::e4m3) {
    return std::make_shared<PickedCodes>(rows, RowPicks{std::move(source), std::identity()}, basis);
  }
  const auto read = [source, basis](int first_row, std::span<float> out) {
    source->read(first_row, out);
    for (; !out.empty(); out = out.subspan(source->columns())) {
      basis.undo(out.first(source->columns()));
    }
  };
  return std::make_shared<ComputedSource>(rows, source->columns(), FloatType::f32, read);
}

}  // namespace weir
