#include "core/engine/alignment.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/base/status.h"
#include "core/engine/errors.h"

namespace gradwire {
namespace {

using Row = Alignment::Row;
constexpr int kLacking = Alignment::kLacking;
constexpr int64_t kMaxCells = 1'000'000;

template <typename... Parts>
absl::Status Mismatch(const Parts&... parts) {
  return Failure(Reason::kParametersMismatch, parts...);
}

class Aligner {
 public:
  Aligner(absl::Span<const NamedSchema> sets, const AlignOptions& options)
      : sets_(sets), options_(options), first_(*sets[0].schema) {}

  absl::StatusOr<Alignment> Run() && {
    for (int i = 0; i < first_.size(); ++i) GW_RETURN_IF_ERROR(AddRow());
    for (int set = 0; set < Count(sets_); ++set) GW_RETURN_IF_ERROR(Place(set));
    GW_ASSIGN_OR_RETURN(const SchemaRef all, SchemaWith(absl::MakeSpan(rows_)));
    GW_ASSIGN_OR_RETURN(std::vector<int> selected, all->SelectFloats(options_.names));
    absl::c_sort(selected);

    Alignment alignment;
    for (const int position : selected) {
      Row& row = rows_[position];
      const bool is_in_all = !absl::c_linear_search(row.places, kLacking);
      if (!is_in_all && options_.join == Join::kExact) return ExplainLack(row);
      if (!is_in_all && options_.join == Join::kIntersection) continue;
      GW_RETURN_IF_ERROR(CheckShapes(row));
      alignment.rows.push_back(std::move(row));
    }
    if (alignment.rows.empty() && options_.join == Join::kIntersection) {
      return Mismatch("the operands have no parameter in common", MatchingHint());
    }
    GW_ASSIGN_OR_RETURN(alignment.schema, SchemaWith(absl::MakeSpan(alignment.rows)));
    return alignment;
  }

 private:
  absl::Status AddRow() {
    if ((std::ssize(rows_) + 1) * std::ssize(sets_) > kMaxCells) {
      return Failure(Reason::kLimitExceeded, "the sets times their parameters are more than ",
                     kMaxCells);
    }
    rows_.push_back({.position = Count(rows_)});
    rows_.back().places.assign(sets_.size(), kLacking);
    return absl::OkStatus();
  }

  absl::Status Place(int set) {
    const Schema& schema = *sets_[set].schema;
    if (&schema == &first_) {
      for (int i = 0; i < first_.size(); ++i) rows_[i].places[set] = i;
      return absl::OkStatus();
    }
    if (!is_indexed_) IndexFirst();
    for (int i = 0; i < schema.size(); ++i) {
      if (!IsFloat(schema[i].type.dtype)) continue;
      const int row = FindOrNote(schema, i, Count(rows_));
      if (row == Count(rows_)) {
        GW_RETURN_IF_ERROR(AddRow());
        AddOther(set, i);
      }
      rows_[row].places[set] = i;
    }
    return absl::OkStatus();
  }

  void IndexFirst() {
    is_indexed_ = true;
    for (int i = 0; i < first_.size(); ++i) {
      taken_names_.insert(first_[i].name);
      if (IsFloat(first_[i].type.dtype)) FindOrNote(first_, i, i);
    }
  }

  // The row of that parameter, which is `row` if it had none.
  int FindOrNote(const Schema& schema, int position, int row) {
    return options_.match == Match::kName
               ? by_name_.emplace(schema[position].name, row).first->second
               : by_identity_.emplace(schema.identities()[position], row).first->second;
  }

  void AddOther(int set, int position) {
    const Schema& schema = *sets_[set].schema;
    Schema::Entry entry = schema[position];
    while (!taken_names_.insert(entry.name).second) {
      entry.name = absl::StrCat(sets_[set].name, ".", entry.name);
    }
    others_.emplace_back(std::move(entry), schema.identities()[position]);
  }

  // The first set's schema with the others among `rows`, which get their positions in it.
  absl::StatusOr<SchemaRef> SchemaWith(absl::Span<Row> rows) const {
    if (rows.empty() || rows.back().position < first_.size()) return sets_[0].schema;
    std::vector<Schema::Entry> entries = first_.entries();
    std::vector<Schema::Identity> identities = first_.identities();
    for (Row& row : rows) {
      if (row.position < first_.size()) continue;
      const auto& [entry, identity] = others_[row.position - first_.size()];
      row.position = Count(entries);
      entries.push_back(entry);
      identities.push_back(identity);
    }
    return Schema::Create(std::move(entries), std::move(identities));
  }

  int OwnerOf(const Row& row) const {
    const auto has_it = [](int place) { return place != kLacking; };
    return static_cast<int>(absl::c_find_if(row.places, has_it) - row.places.begin());
  }

  const Schema::Entry& EntryOf(const Row& row, int set) const {
    return (*sets_[set].schema)[row.places[set]];
  }

  absl::string_view MatchingHint() const {
    return options_.match == Match::kName
               ? ""
               : "; parameters match by identity, unless by name is asked for";
  }

  absl::Status ExplainLack(const Row& row) const {
    const int owner = OwnerOf(row);
    const NamedSchema& lacker = sets_[absl::c_find(row.places, kLacking) - row.places.begin()];
    const auto& [name, type] = EntryOf(row, owner);
    const bool has_namesake = options_.match == Match::kIdentity && lacker.schema->Find(name).ok();
    return Mismatch("the operands are over different parameters: ", Quote(sets_[owner].name),
                    " has ", Quote(name), " of ", type.ToString(), ", and ", Quote(lacker.name),
                    has_namesake ? absl::StrCat(" has another of that name", MatchingHint())
                                 : " doesn't; ask for their union or intersection");
  }

  absl::Status CheckShapes(const Row& row) const {
    const int owner = OwnerOf(row);
    const auto& [name, type] = EntryOf(row, owner);
    for (int set = owner + 1; set < Count(sets_); ++set) {
      if (row.places[set] == kLacking || EntryOf(row, set).type.shape == type.shape) continue;
      return Mismatch(Quote(name), " has shape ", ShapeToString(type.shape), " in ",
                      Quote(sets_[owner].name), ", and ",
                      ShapeToString(EntryOf(row, set).type.shape), " in ", Quote(sets_[set].name));
    }
    return absl::OkStatus();
  }

  const absl::Span<const NamedSchema> sets_;
  const AlignOptions& options_;
  const Schema& first_;
  std::vector<Row> rows_;  // For the first set's tensors, and then for the others.
  std::vector<std::pair<Schema::Entry, Schema::Identity>> others_;
  bool is_indexed_ = false;
  absl::flat_hash_map<absl::string_view, int> by_name_;
  absl::flat_hash_map<Schema::Identity, int> by_identity_;
  absl::flat_hash_set<std::string> taken_names_;
};

}  // namespace

absl::StatusOr<Alignment> Align(absl::Span<const NamedSchema> sets, const AlignOptions& options) {
  return Aligner(sets, options).Run();
}

}  // namespace gradwire
