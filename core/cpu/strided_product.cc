#include "core/cpu/strided_product.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "core/base/math.h"

namespace gradwire::cpu {
namespace {

constexpr int64_t kBlockRows = 48;
constexpr int64_t kMaxBlockDepth = 384;
constexpr int64_t kPackedRowStride = kMaxBlockDepth + 16;
// Rows this close together don't compete for the cache's sets, and are almost as good as packed.
constexpr int64_t kNearStride = 128;
constexpr int64_t kWorkBetweenChecks = int64_t{1} << 26;
constexpr int kTinySide = 4;
constexpr int64_t kTinyProductsBetweenChecks = int64_t{1} << 18;

// A block of the right factor takes at most half of the second-level cache.
int64_t SecondLevelKiB() {
  static const int64_t kSize = sysconf(_SC_LEVEL2_CACHE_SIZE) / 1024;
  return kSize;
}
int64_t MostBlockDepth() { return SecondLevelKiB() >= 1024 ? kMaxBlockDepth : 256; }
int64_t MostBlockColumns() { return SecondLevelKiB() >= 512 ? kMaxProductColumns : 128; }

int64_t OffsetAt(const Layout& layout, int64_t position) {
  int64_t offset = 0;
  for (auto it = layout.segments().rbegin(); position > 0; ++it) {
    const bool is_last = position < it->size;
    offset += (is_last ? position : position % it->size) * it->stride;
    position = is_last ? 0 : position / it->size;
  }
  return offset;
}

int64_t InnerStride(const Layout& layout) {
  return layout.segments().empty() ? 1 : layout.segments().back().stride;
}

template <size_t kCount>
constexpr std::array<int64_t, kCount> Multiples(int64_t step) {
  std::array<int64_t, kCount> multiples{};
  for (size_t i = 1; i < kCount; ++i) multiples[i] = multiples[i - 1] + step;
  return multiples;
}

template <int64_t kCapacity>
class OffsetTable {
 public:
  Offsets Fill(const Layout& layout, Range range) {
    const int64_t run = layout.IsLinear() ? range.end : layout.segments().back().size;
    const int64_t stride = InnerStride(layout);
    int64_t* next = offsets_.data();
    for (int64_t position = range.begin; position < range.end;) {
      const int64_t end = std::min(range.end, (position / run + 1) * run);
      for (int64_t offset = OffsetAt(layout, position); position < end; ++position) {
        *next++ = std::exchange(offset, offset + stride);
      }
    }
    return {offsets_.data(), static_cast<size_t>(range.size())};
  }

 private:
  std::array<int64_t, kCapacity> offsets_;
};

template <int kDepth>
void MultiplyTiny(const Tabled<const float>& a, const Tabled<const float>& b,
                  const Tabled<float>& result, bool adds) {
  for (size_t i = 0; i < a.rows.size(); ++i) {
    std::array<float, kDepth> left;
#pragma GCC unroll 4
    for (int p = 0; p < kDepth; ++p) left[p] = a.data[a.rows[i] + a.columns[p]];
    for (size_t j = 0; j < b.columns.size(); ++j) {
      float& place = result.data[result.rows[i] + result.columns[j]];
      float sum = adds ? place : 0;
#pragma GCC unroll 4
      for (int p = 0; p < kDepth; ++p) sum += left[p] * b.data[b.rows[p] + b.columns[j]];
      place = sum;
    }
  }
}

// Whether later positions never have lower offsets.
bool Ascends(const Layout& layout) {
  int64_t reach = 0;
  for (int i = Count(layout.segments()) - 1; i >= 0; --i) {
    const auto [size, stride] = layout.segments()[i];
    if (stride < reach) return false;
    reach += (size - 1) * stride;
  }
  return true;
}

// Whether no two parts of one round can touch the same element. The layouts ascend.
bool KeepsApart(const StridedMatrix& result, const ProductParts& parts, int rounds) {
  int64_t width = 0;
  for (const auto [size, stride] : result.columns.segments())
    width += (size - 1) * std::abs(stride);
  for (int part = rounds; part < parts.count(); ++part) {
    const ProductParts::Block earlier = parts[part - rounds];
    const ProductParts::Block later = parts[part];
    if (OffsetAt(result.batches, earlier.batches.end - 1) +
            OffsetAt(result.rows, earlier.rows.end - 1) + width >=
        OffsetAt(result.batches, later.batches.begin) + OffsetAt(result.rows, later.rows.begin)) {
      return false;
    }
  }
  return true;
}

}  // namespace

class StridedProduct::Worker {
 public:
  Worker(const StridedProduct& product, std::byte* const* buffers, std::byte* scratch)
      : product_(product),
        call_(product.call_),
        routines_(*product.routines_),
        buffers_(buffers),
        packed_a_(reinterpret_cast<float*>(scratch)),
        packed_b_(packed_a_ + product.packed_a_floats()) {}

  void Run(const ProductParts::Block& part, SharedJob& job) {
    const int64_t k = call_.k();
    if (call_.m() <= kTinySide && call_.n() <= kTinySide && k <= kTinySide)
      return RunTiny(part, job);
    int64_t work = 0;
    for (int64_t j = part.columns.begin; j < part.columns.end; j += product_.block_columns_) {
      const Range columns = {j, std::min(j + product_.block_columns_, part.columns.end)};
      b_columns_ = b_column_table_.Fill(call_.b.columns, columns);
      result_columns_ = result_column_table_.Fill(call_.result.columns, columns);
      for (int64_t p = 0; p < k; p += product_.block_depth_) {
        const Range depths = {p, std::min(p + product_.block_depth_, k)};
        ChooseDepths(depths);
        for (int64_t batch = part.batches.begin; batch < part.batches.end; ++batch) {
          MultiplyBlock(batch, part.rows, call_.adds || p > 0);
          work += part.rows.size() * columns.size() * depths.size();
          if (work < kWorkBetweenChecks) continue;
          if (!job.Check().ok()) return;
          work = 0;
        }
      }
    }
  }

 private:
  float* DataOf(const StridedMatrix& matrix, int64_t batch) const {
    return reinterpret_cast<float*>(buffers_[matrix.buffer]) + matrix.offset +
           OffsetAt(matrix.batches, batch);
  }

  // Packing and a tile's edges would be all of the work.
  void RunTiny(const ProductParts::Block& part, SharedJob& job) {
    const Range depths = {0, call_.k()};
    const Offsets a_rows = a_row_table_.Fill(call_.a.rows, part.rows);
    const Offsets a_columns = a_column_table_.Fill(call_.a.columns, depths);
    const Offsets b_rows = b_row_table_.Fill(call_.b.rows, depths);
    const Offsets b_columns = b_column_table_.Fill(call_.b.columns, part.columns);
    const Offsets rows = result_row_table_.Fill(call_.result.rows, part.rows);
    const Offsets columns = result_column_table_.Fill(call_.result.columns, part.columns);
    auto* const multiply = std::array{MultiplyTiny<1>, MultiplyTiny<2>, MultiplyTiny<3>,
                                      MultiplyTiny<kTinySide>}[call_.k() - 1];
    for (int64_t batch = part.batches.begin; batch < part.batches.end; ++batch) {
      if (batch % kTinyProductsBetweenChecks == 0 && !job.Check().ok()) return;
      multiply({DataOf(call_.a, batch), a_rows, a_columns},
               {DataOf(call_.b, batch), b_rows, b_columns},
               {DataOf(call_.result, batch), rows, columns}, call_.adds);
    }
  }

  void ChooseDepths(Range depths) {
    a_columns_ = a_column_table_.Fill(call_.a.columns, depths);
    b_rows_ = b_row_table_.Fill(call_.b.rows,
                                product_.packs_b_ ? depths : Range{depths.begin, depths.begin + 1});
  }

  Panels<const float> PanelsOfB(int64_t batch) const {
    const float* b = DataOf(call_.b, batch);
    const int64_t width = routines_.panel_columns;
    if (!product_.packs_b_)
      return {b + b_rows_[0] + b_columns_[0], InnerStride(call_.b.rows), width};
    const int64_t columns = std::ssize(b_columns_);
    const int64_t row_stride = std::min(width, RoundUp(columns, routines_.lanes));
    // A row apart, or the panels would compete for the cache's sets while they are written.
    const int64_t panel_stride = (std::ssize(b_rows_) + 1) * width;
    routines_.pack({b, b_rows_, b_columns_}, {packed_b_, row_stride, panel_stride});
    return {packed_b_, row_stride, panel_stride};
  }

  void MultiplyBlock(int64_t batch, Range rows, bool adds) {
    static constexpr auto kPackedRows = Multiples<kBlockRows>(kPackedRowStride);
    static constexpr auto kPackedColumns = Multiples<kMaxBlockDepth>(1);
    const Panels<const float> b = PanelsOfB(batch);
    const float* const a_data = DataOf(call_.a, batch);
    float* const result = DataOf(call_.result, batch);
    for (int64_t i = rows.begin; i < rows.end; i += kBlockRows) {
      const Range block = {i, std::min(i + kBlockRows, rows.end)};
      Tabled<const float> a = {a_data, a_row_table_.Fill(call_.a.rows, block), a_columns_};
      if (product_.packs_a_) {
        routines_.pack(a, {packed_a_, kPackedRowStride, routines_.panel_columns});
        a = {packed_a_,
             {kPackedRows.data(), a.rows.size()},
             {kPackedColumns.data(), a.columns.size()}};
      }
      const Offsets result_rows = result_row_table_.Fill(call_.result.rows, block);
      routines_.multiply(a, b, {result, result_rows, result_columns_}, adds);
    }
  }

  const StridedProduct& product_;
  const StridedMatmul& call_;
  const ProductRoutines& routines_;
  std::byte* const* const buffers_;
  float* const packed_a_;
  float* const packed_b_;

  OffsetTable<kBlockRows> a_row_table_;
  OffsetTable<kMaxBlockDepth> a_column_table_;
  OffsetTable<kMaxBlockDepth> b_row_table_;
  OffsetTable<kMaxProductColumns> b_column_table_;
  OffsetTable<kBlockRows> result_row_table_;
  OffsetTable<kMaxProductColumns> result_column_table_;
  Offsets a_columns_;
  Offsets b_rows_;
  Offsets b_columns_;
  Offsets result_columns_;
};

StridedProduct::StridedProduct(const StridedMatmul& call, int threads)
    : call_(call),
      parts_(call.batch(), call.m(), call.n(), call.k(), threads),
      block_depth_(RoundUp(CeilDiv(call.k(), CeilDiv(call.k(), MostBlockDepth())), 4)),
      block_columns_(std::min(MostBlockColumns(), RoundUp(call.n(), routines_->panel_columns))) {
  if (call.adds && parts_.count() > 1) SeparateOverlaps(threads);
  packs_a_ =
      std::abs(InnerStride(call.a.columns)) > kNearStride && call.n() > routines_->panel_columns;
  const bool is_b_plain = call.b.rows.IsLinear() && call.b.columns.IsIdentityOver(call.n());
  const bool is_b_near = std::abs(InnerStride(call.b.rows)) <= kNearStride;
  packs_b_ = !is_b_plain || parts_[0].rows.size() > (is_b_near ? kBlockRows : kBlockRows / 4);
}

void StridedProduct::SeparateOverlaps(int threads) {
  const bool ascends = Ascends(call_.result.batches) && Ascends(call_.result.rows);
  for (int parts = ascends ? std::min(threads, parts_.count()) : 1; parts > 0; parts /= 2) {
    for (rounds_ = 1; rounds_ <= 2; ++rounds_) {
      parts_ = parts_.ByRows(parts * rounds_);
      if (KeepsApart(call_.result, parts_, rounds_)) return;
    }
  }
}

int64_t StridedProduct::scratch_bytes() const {
  const int64_t packed_b_floats = packs_b_ ? (block_depth_ + 1) * block_columns_ : 0;
  return (packed_a_floats() + packed_b_floats) * int64_t{sizeof(float)};
}

int64_t StridedProduct::packed_a_floats() const {
  return packs_a_ ? kBlockRows * kPackedRowStride : 0;
}

void StridedProduct::RunPart(int round, int part, std::byte* const* buffers, std::byte* scratch,
                             SharedJob& job) const {
  Worker(*this, buffers, scratch).Run(parts_[part * rounds_ + round], job);
}

}  // namespace gradwire::cpu
