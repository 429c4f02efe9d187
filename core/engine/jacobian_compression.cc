#include "core/engine/jacobian_compression.h"

#include <xxhash.h>

#include <limits>
#include <utility>

#include "absl/algorithm/container.h"
#include "core/base/status.h"
#include "core/engine/errors.h"
#include "core/sparsity/decompression.h"

namespace gradwire {
namespace {

using sparsity::Coloring;
using sparsity::Pattern;

absl::StatusOr<std::vector<int64_t>> IntegersOf(const TensorView& tensor, absl::string_view what) {
  if (IsInteger(tensor.type.dtype) && tensor.type.shape.size() == 1) {
    return HostTensor{tensor.type, std::string(tensor.bytes)}.ToIntegers();
  }
  return InvalidRequest(what, " must be a vector of integers, not ", tensor.type.ToString());
}

absl::StatusOr<Pattern> GivenPattern(const JacobianOutline& outline,
                                     const JacobianRequest::Pattern& given, MatrixForm form) {
  const int64_t rows = outline.row_count();
  const int64_t columns = outline.column_count();
  if (given.row_count != rows || given.column_count != columns) {
    return InvalidRequest("the pattern is ", given.row_count, " by ", given.column_count,
                          ", but the matrix is ", rows, " by ", columns);
  }
  GW_ASSIGN_OR_RETURN(const auto offsets, IntegersOf(given.offsets, "the pattern's offsets"));
  GW_ASSIGN_OR_RETURN(const auto indices, IntegersOf(given.indices, "the pattern's indices"));
  if (form == MatrixForm::kCsr) return Pattern::Create(rows, columns, offsets, indices);
  // NOLINTNEXTLINE(readability-suspicious-call-argument): these are the transpose's.
  GW_ASSIGN_OR_RETURN(const Pattern transposed, Pattern::Create(columns, rows, offsets, indices));
  return Transposed(transposed);
}

absl::StatusOr<Coloring> ColoringOf(const Pattern& pattern, const JacobianRequest& request,
                                    bool symmetric) {
  if (!request.coloring) return symmetric ? ColorSymmetric(pattern) : Color(pattern);
  GW_ASSIGN_OR_RETURN(const auto labels, IntegersOf(request.coloring->colors, "the colors"));
  return Coloring::Create(request.coloring->side, labels);
}

std::string IdOf(const Pattern& pattern, MatrixForm form) {
  const auto hash = [](const auto& numbers, uint64_t seed) {
    const absl::string_view bytes = BytesOf(numbers);
    return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
  };
  const uint64_t id = hash(pattern.columns, hash(pattern.offsets, pattern.column_count));
  return absl::StrCat(form == MatrixForm::kCsr ? "csr-" : "csc-", absl::Hex(id, absl::kZeroPad16));
}

// Half the bytes to read at each call, where they fit.
HostTensor Narrowest(absl::Span<const int64_t> positions) {
  const bool fit = absl::c_all_of(
      positions, [](int64_t each) { return each <= std::numeric_limits<int32_t>::max(); });
  return HostTensor::FromIntegers({fit ? DType::kInt32 : DType::kInt64, {std::ssize(positions)}},
                                  positions);
}

absl::StatusOr<std::shared_ptr<const Compression>> Compress(Device& device, Pattern pattern,
                                                            const JacobianRequest& request,
                                                            bool with_coordinates,
                                                            CallStats& stats) {
  const bool symmetric = request.is_hessian && pattern == Transposed(pattern);
  GW_ASSIGN_OR_RETURN(const Coloring coloring, ColoringOf(pattern, request, symmetric));
  GW_ASSIGN_OR_RETURN(auto positions, CompressedPositions(pattern, coloring, symmetric));
  const bool by_columns = request.form == MatrixForm::kCsc;
  if (by_columns) {
    const std::vector<int64_t> by_rows = std::exchange(positions, {});
    for (const int32_t entry : TransposedOrder(pattern)) positions.push_back(by_rows[entry]);
    pattern = Transposed(pattern);
  }
  std::vector<int32_t> rows;
  std::vector<int32_t> columns;
  if (with_coordinates) {
    rows = pattern.Rows();
    columns = pattern.columns;
    if (by_columns) std::swap(rows, columns);
  }

  const HostTensor narrow = Narrowest(positions);
  const auto type_of = [](const std::vector<int32_t>& numbers) {
    return TensorType{DType::kInt32, {std::ssize(numbers)}};
  };
  auto tables = device.Upload(
      {BytesOf(coloring.colors), narrow.bytes, BytesOf(rows), BytesOf(columns)}, stats);
  if (!tables.ok()) return DeviceFailure(tables.status());
  std::string id = IdOf(pattern, request.form);
  return std::make_shared<const Compression>(Compression{
      .pattern = std::move(pattern),
      .id = std::move(id),
      .side = coloring.side,
      .color_count = coloring.color_count,
      .table_types = {type_of(coloring.colors), narrow.type, type_of(rows), type_of(columns)},
      .tables = *std::move(tables)});
}

absl::StatusOr<std::vector<HostTensor>> FetchGuides(const JacobianOutline::Detection& detection,
                                                    absl::Span<const Argument> arguments,
                                                    CallStats& stats) {
  std::vector<HostTensor> values;
  if (detection.guides == nullptr) return values;
  const std::vector<sparsity::Guide>& guides = detection.detector.guides();
  auto results =
      detection.guides->Run(arguments, std::vector(guides.size(), Residence::kHost), stats);
  if (!results.ok()) return DeviceFailure(results.status());
  for (int i = 0; i < Count(guides); ++i) {
    values.push_back({guides[i].value.type(), std::get<std::string>(std::move((*results)[i]))});
  }
  return values;
}

void AddGiven(const JacobianRequest& request, PlanKey& key) {
  key.Add(request.form, request.coloring.has_value());
  if (const auto& coloring = request.coloring) {
    key.Add(coloring->side, coloring->colors.type, coloring->colors.bytes);
  }
  if (const auto& pattern = request.pattern) {
    key.Add(pattern->row_count, pattern->column_count, pattern->offsets.type,
            pattern->offsets.bytes, pattern->indices.type, pattern->indices.bytes);
  }
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Compression>> Compression::Get(
    Engine& engine, const JacobianOutline& outline, const JacobianRequest& request,
    absl::Span<const Argument> arguments, bool with_coordinates, CallStats& stats) {
  PlanKey key = outline.key;
  key.Add(with_coordinates);
  AddGiven(request, key);
  const auto& detection = outline.detection;
  std::vector<HostTensor> guides;
  if (detection && detection->varies) {
    GW_ASSIGN_OR_RETURN(guides, FetchGuides(*detection, arguments, stats));
    for (int i = 0; i < Count(guides); ++i) {
      if (detection->detector.guides()[i].varies) key.Add(guides[i].bytes);
    }
  }

  const auto find_pattern = [&]() -> absl::StatusOr<Pattern> {
    if (request.pattern) return GivenPattern(outline, *request.pattern, request.form);
    if (!detection->varies) {
      GW_ASSIGN_OR_RETURN(guides, FetchGuides(*detection, arguments, stats));
    }
    return detection->detector.Detect(guides);
  };
  return engine.compressions().Get(
      key.bytes(), stats, [&]() -> absl::StatusOr<std::shared_ptr<const Compression>> {
        GW_ASSIGN_OR_RETURN(Pattern pattern, find_pattern());
        return Compress(engine.device(), std::move(pattern), request, with_coordinates, stats);
      });
}

int64_t Compression::footprint_bytes() const {
  constexpr int64_t kOverheadBytes = 2048;
  int64_t size_bytes =
      kOverheadBytes + std::ssize(BytesOf(pattern.offsets)) + std::ssize(BytesOf(pattern.columns));
  for (const BufferRef& table : tables) size_bytes += table->size_bytes();
  return size_bytes;
}

}  // namespace gradwire
