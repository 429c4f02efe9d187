#include "core/engine/buckets.h"

#include <deque>
#include <utility>

#include "absl/algorithm/container.h"
#include "core/base/status.h"
#include "core/engine/copies.h"
#include "core/graph/primitives.h"

namespace gradwire {
namespace {

// Where each of `own`'s rows goes: among `all`, or in the whole tensor. Its spare rows are zeros.
std::vector<int64_t> RowPlaces(const SparseRows& own, const SparseRows* all) {
  std::vector<int64_t> places = own.numbers;
  if (all != nullptr) {
    for (int64_t& row : places) row = absl::c_lower_bound(all->numbers, row) - all->numbers.begin();
  }
  places.resize(own.capacity);
  return places;
}

// As a vector, with zeros for what the entry lacks.
Value PieceOf(Graph& graph, const Entry& entry, const TensorType& type) {
  const TensorType flat = {type.dtype, {type.element_count()}};
  if (!entry.is_present()) return Full(graph, flat, 0.0);
  if (!entry.is_sparse()) return graph.AddInput(flat);
  const Value values = graph.AddInput({type.dtype, WithRows(type.shape, entry.rows->capacity)});
  const Value places = graph.AddInput({DType::kInt64, {entry.rows->capacity}});
  return Reshape(Scatter(Combiner::kSum, Full(graph, type, 0.0), places, values), flat.shape);
}

// So that the next entry is aligned as a buffer of its own would be.
int64_t PaddedCount(const TensorType& type) {
  return RoundUp(type.size_bytes(), kBufferAlignment) / SizeBytes(type.dtype);
}

}  // namespace

void Buckets::LayOut(absl::Span<const ExportedTensor> entries, std::vector<Coverage> coverage) {
  for (int i = 0; i < Count(entries); ++i) {
    Place& place = places_.emplace_back(Place{.type = entries[i].type});
    auto& [is_dense, rows] = coverage[i];
    if (!is_dense && !rows) continue;
    if (!is_dense && SparseRows::SavesRoom(std::ssize(*rows), place.type.shape[0])) {
      place.type.shape[0] = SparseRows::CapacityFor(std::ssize(*rows));
      place.rows = std::make_shared<const SparseRows>(
          SparseRows{*std::move(rows), place.type.shape[0], /*is_merged=*/true});
    }
    const auto has_dtype = [&](const TensorType& type) { return type.dtype == place.type.dtype; };
    place.bucket = static_cast<int>(absl::c_find_if(types_, has_dtype) - types_.begin());
    if (place.bucket == Count(types_)) types_.push_back({place.type.dtype, {0}});
    place.start = types_[place.bucket].shape[0];
    types_[place.bucket].shape[0] += PaddedCount(place.type);
  }
}

std::vector<Value> Buckets::Build(Graph& graph, absl::Span<const ExportedTensor> entries) const {
  std::vector<std::vector<Value>> pieces(types_.size());
  std::vector<std::vector<Window>> windows(types_.size());
  for (int i = 0; i < Count(entries); ++i) {
    const auto& [bucket, start, type, rows] = places_[i];
    if (bucket < 0) continue;
    // With the padding among the pieces, the bucket is written once and not cleared first.
    const int64_t count = type.element_count();
    pieces[bucket].push_back(PieceOf(graph, entries[i].entry, type));
    pieces[bucket].push_back(Full(graph, {type.dtype, {PaddedCount(type) - count}}, 0.0));
    windows[bucket].push_back({{start}, {1}});
    windows[bucket].push_back({{start + count}, {1}});
  }
  std::vector<Value> wholes;
  wholes.reserve(types_.size());
  for (int i = 0; i < Count(types_); ++i) {
    wholes.push_back(
        Cast(Assemble(types_[i].shape, pieces[i], std::move(windows[i])), buckets_[i].dtype));
  }
  return wholes;
}

absl::StatusOr<Buckets> Buckets::Pack(Engine& engine, absl::Span<const ExportedTensor> entries,
                                      std::vector<Coverage> coverage, bool narrows,
                                      CallStats& stats) {
  Buckets packed;
  packed.LayOut(entries, std::move(coverage));
  for (const TensorType& type : packed.types_) {
    packed.buckets_.push_back(
        {narrows && type.dtype == DType::kFloat32 ? DType::kBFloat16 : type.dtype});
  }

  PlanKey key;
  key.Add("pack", narrows);
  std::vector<Argument> arguments;
  std::deque<std::vector<int64_t>> row_places;
  for (int i = 0; i < Count(entries); ++i) {
    const Entry& entry = entries[i].entry;
    const Place& place = packed.places_[i];
    if (place.bucket < 0) continue;
    key.Add(place.type, entry.is_present(), entry.is_sparse() ? entry.rows->capacity : -1);
    if (entry.is_present()) arguments.emplace_back(entry.values);
    if (!entry.is_sparse()) continue;
    arguments.emplace_back(
        BytesOf(row_places.emplace_back(RowPlaces(*entry.rows, place.rows.get()))));
  }
  const auto build = [&](Graph& graph) { return packed.Build(graph, entries); };
  GW_ASSIGN_OR_RETURN(auto wholes,
                      RunCopies(engine, key, build, arguments,
                                std::vector(packed.types_.size(), Residence::kDevice), stats));
  for (int i = 0; i < Count(wholes); ++i)
    packed.buckets_[i].buffer = std::get<BufferRef>(std::move(wholes[i]));
  return packed;
}

absl::StatusOr<std::vector<Entry>> Buckets::Unpack(Engine& engine, CallStats& stats) && {
  for (int i = 0; i < Count(buckets_); ++i) {
    if (buckets_[i].dtype == types_[i].dtype) continue;
    PlanKey key;
    key.Add("widen", types_[i]);
    const auto build = [&](Graph& graph) {
      return std::vector{
          Cast(graph.AddInput({buckets_[i].dtype, types_[i].shape}), types_[i].dtype)};
    };
    GW_ASSIGN_OR_RETURN(auto wide, RunCopies(engine, key, build, {buckets_[i].buffer},
                                             {Residence::kDevice}, stats));
    buckets_[i].buffer = std::get<BufferRef>(std::move(wide[0]));
  }
  std::vector<Entry> entries(places_.size());
  for (int i = 0; i < Count(places_); ++i) {
    const auto& [bucket, start, type, rows] = places_[i];
    if (bucket < 0) continue;
    entries[i] = {std::make_shared<const Buffer>(buckets_[bucket].buffer,
                                                 start * SizeBytes(type.dtype), type.size_bytes()),
                  rows};
  }
  return entries;
}

}  // namespace gradwire
