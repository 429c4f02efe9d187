// Joins the launches of many kernels into one. Each distinct source becomes a variant, and each
// block looks up its member's variant, grid and parameters in a table. That holds a word for each
// member, with its first block and the place of its record, and then the records. find_member in
// the prelude reads them.
#include "core/cuda/batch.h"

#include <cmath>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/base/math.h"
#include "core/cuda/source_writer.h"

namespace gradwire::cuda {
namespace {

// For each multiprocessor, shared out by size. With more, a block would not do enough to pay for
// finding its member.
constexpr int kBatchBlocks = 64;

Parameter Halves(int64_t low, int64_t high) { return {.value = low | high << 32}; }

class LaunchJoiner {
 public:
  // Takes a launch that members can then run, and returns its number.
  int AddLaunch(Launch launch) {
    const auto variant =
        variants_.try_emplace(std::exchange(launch.source, {}), Variant{Count(launch.parameters)})
            .first;
    launches_.push_back({std::move(launch), &variant->second});
    return Count(launches_) - 1;
  }

  void AddMember(int launch, const KernelBatch::Member& member, int64_t scratch_offset) {
    members_.push_back({launch, &member, scratch_offset});
  }

  bool empty() const { return members_.empty(); }

  Launch Join(std::vector<Parameter>& table) && {
    SourceWriter source;
    const int64_t table_offset = Count(table) * int64_t{sizeof(uint64_t)};
    const std::string words =
        source.AddParameter("const Word* __restrict__", {Parameter::kTable, table_offset});
    const std::string count = source.Number("u32", Count(members_));
    source.Line("const Member member = find_member(", words, ", ", count, ");");
    WriteVariants(source);
    const int64_t blocks = WriteTable(table);
    return std::move(source).Finish(blocks, 1);
  }

 private:
  struct Variant {
    int parameter_count = 0;
    int number = 0;
  };
  struct Body {
    Launch launch;  // Less its source.
    const Variant* variant;
  };
  struct Member {
    int launch;
    const KernelBatch::Member* memory;
    int64_t scratch_offset;
  };

  void WriteVariants(SourceWriter& source) {
    // These hide the built-in variables, so a member's text is that of a kernel of its own.
    source.Line("const uint2 blockIdx = member.block, gridDim = member.grid;");
    int number = 0;
    for (auto& [text, variant] : variants_) {
      variant.number = number++;
      std::vector<std::string> words;
      words.reserve(variant.parameter_count);
      for (int i = 0; i < variant.parameter_count; ++i) {
        words.push_back(absl::StrCat("member.words[", i, "]"));
      }
      source.Line("if (member.variant == ", variant.number, ") return [=]", text, "(",
                  absl::StrJoin(words, ", "), ");");
    }
  }

  // Returns the number of blocks.
  int64_t WriteTable(std::vector<Parameter>& table) const {
    const int64_t start = std::ssize(table);
    table.resize(start + Count(members_));
    int64_t blocks = 0;
    for (int i = 0; i < Count(members_); ++i) {
      const Member& member = members_[i];
      const auto& [launch, variant] = launches_[member.launch];
      table[start + i] = Halves(blocks, std::ssize(table) - start);
      blocks += launch.blocks_x * launch.blocks_y;
      table.push_back({.value = variant->number});
      table.push_back(Halves(launch.blocks_x, launch.blocks_y));
      for (const Parameter parameter : launch.parameters) table.push_back(Bound(parameter, member));
    }
    return blocks;
  }

  static Parameter Bound(Parameter parameter, const Member& member) {
    if (parameter.base == Parameter::kScratch) parameter.value += member.scratch_offset;
    if (parameter.base < 0) return parameter;
    const auto [buffer, offset_bytes] = member.memory->bindings[parameter.base];
    return {buffer, offset_bytes + parameter.value};
  }

  // Sorted by source, so that the joined source doesn't depend on the members' order or number.
  std::map<std::string, Variant> variants_;
  std::vector<Body> launches_;
  std::vector<Member> members_;
};

}  // namespace

KernelLaunches GenerateLaunches(const KernelBatch& batch, const CodegenOptions& options,
                                std::vector<Parameter>& table) {
  struct Generated {
    int loop = 0;
    std::vector<int> finishers;
    int64_t scratch_bytes = 0;
  };
  LaunchJoiner loops;
  LaunchJoiner finishers;
  std::vector<Generated> generated(batch.kernels.size());
  const std::vector<double> shares = batch.Shares();
  for (int i = 0; i < Count(batch.kernels); ++i) {
    const double blocks = std::ceil(shares[i] * kBatchBlocks * options.multiprocessors);
    KernelLaunches own = GenerateMember(batch.kernels[i], options, static_cast<int64_t>(blocks));
    generated[i].loop = loops.AddLaunch(std::move(own.launches[0]));
    for (int launch = 1; launch < Count(own.launches); ++launch) {
      generated[i].finishers.push_back(finishers.AddLaunch(std::move(own.launches[launch])));
    }
    generated[i].scratch_bytes = own.scratch_bytes;
  }

  KernelLaunches result;
  for (const KernelBatch::Member& member : batch.members) {
    const Generated& own = generated[member.kernel];
    loops.AddMember(own.loop, member, result.scratch_bytes);
    for (const int finisher : own.finishers) {
      finishers.AddMember(finisher, member, result.scratch_bytes);
    }
    result.scratch_bytes += own.scratch_bytes;
  }
  result.launches.push_back(std::move(loops).Join(table));
  if (!finishers.empty()) result.launches.push_back(std::move(finishers).Join(table));
  return result;
}

}  // namespace gradwire::cuda
