#include "core/cpu/product_parts.h"

#include <algorithm>
#include <numeric>

#include "core/base/math.h"
#include "core/cpu/tiling.h"

namespace gradwire::cpu {
namespace {

constexpr int64_t kColumnAlignment = 16;
constexpr int64_t kMinPartRows = 6;
// With this many rows, a part hardly notices that it packs the right factor again.
constexpr int64_t kAmpleRows = 1024;

}  // namespace

ProductParts::ProductParts(int64_t batch, int64_t m, int64_t n, int64_t k, int threads)
    : batch_(batch), m_(m), n_(n), k_(k) {
  const int64_t parts_per_thread = std::max(m / kAmpleRows, batch / 4) / threads;
  const int64_t most_parts =
      std::clamp<int64_t>(parts_per_thread * threads, threads, MostParts(threads));
  int parts = CountParts(work(), static_cast<int>(most_parts));
  if (parts > threads) parts -= parts % threads;
  parts = CutBatch(parts);

  // Each part packs all of both factors that it needs, so the squarest blocks waste least.
  const int64_t most_row_parts = CeilDiv(m, kMinPartRows);
  const int64_t most_column_parts = CeilDiv(n, kColumnAlignment);
  int64_t least_edge = m + n;
  for (int across = 1; across <= std::min<int64_t>(parts, most_column_parts); ++across) {
    const auto down = static_cast<int>(std::min<int64_t>(parts / across, most_row_parts));
    const int64_t edge = CeilDiv(m, down) + CeilDiv(n, across);
    const int gain = down * across - row_parts_ * column_parts_;
    if (gain < 0 || (gain == 0 && edge > least_edge)) continue;
    row_parts_ = down;
    column_parts_ = across;
    least_edge = edge;
  }
}

// Returns how many parts each piece of the batch should have.
int ProductParts::CutBatch(int parts) {
  batch_parts_ = batch_ >= 4L * parts ? parts : static_cast<int>(std::gcd<int64_t>(batch_, parts));
  return parts / batch_parts_;
}

ProductParts ProductParts::ByRows(int parts) const {
  ProductParts cut = *this;
  cut.row_parts_ = static_cast<int>(std::min<int64_t>(cut.CutBatch(parts), m_));
  cut.column_parts_ = 1;
  return cut;
}

double ProductParts::work() const {
  const auto m = static_cast<double>(m_);
  const auto n = static_cast<double>(n_);
  const auto k = static_cast<double>(k_);
  return static_cast<double>(batch_) * (m * n * k + 2 * (m * k + k * n + m * n));
}

ProductParts::Block ProductParts::operator[](int part) const {
  return {ShareOf(batch_, batch_parts_, part / column_parts_ / row_parts_, 1),
          ShareOf(m_, row_parts_, part / column_parts_ % row_parts_, 1),
          ShareOf(n_, column_parts_, part % column_parts_, kColumnAlignment)};
}

}  // namespace gradwire::cpu
