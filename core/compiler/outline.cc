#include "core/compiler/outline.h"

#include <array>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "core/base/math.h"
#include "core/compiler/schedule.h"

namespace gradwire {
namespace {

constexpr int kMaxSteps = 2000;
constexpr size_t kMaxBytes = size_t{2} << 20;  // Of the text and the picture together.
constexpr int kMaxBuffersOfStep = 32;

std::string NameOf(Combiner combiner) {
  static constexpr std::array kNames = {"sum", "product", "max", "min"};
  return kNames[static_cast<int>(combiner)];
}

void CountOperations(const Kernel& kernel, std::map<std::string, int>& counts) {
  for (const Instruction& each : kernel.instructions) {
    using enum Instruction::Kind;
    if (each.kind == kElementwise) ++counts[std::string(InfoOf(each.elementwise).name)];
    if (each.kind == kGather) ++counts["gather"];
    if (each.kind == kRowReduce) ++counts[NameOf(each.combiner) + " of rows"];
  }
  for (const Sink& each : kernel.sinks) {
    using enum Sink::Kind;
    if (each.kind == kAccumulate) ++counts["accumulate"];
    if (each.kind == kScatter) ++counts["scatter " + NameOf(each.combiner)];
    if (each.kind == kColumnReduce) ++counts[NameOf(each.combiner) + " of columns"];
    if (each.kind == kTotalReduce) ++counts[NameOf(each.combiner) + " of all"];
  }
}

StepOutline OutlineOf(const Kernel& kernel) {
  StepOutline outline = {.title = "kernel over " +
                                  (kernel.dims.empty() ? "1" : absl::StrJoin(kernel.dims, " x "))};
  CountOperations(kernel, outline.operations);
  return outline;
}

StepOutline OutlineOf(const KernelBatch& batch) {
  StepOutline outline = {.title = absl::StrCat("batch of ", batch.members.size(), " kernels")};
  for (const Kernel& kernel : batch.kernels) CountOperations(kernel, outline.operations);
  return outline;
}

StepOutline OutlineOf(const MatmulCall& call) {
  return {.title = absl::StrCat("matmul ", ShapeToString({call.m, call.k}), " @ ",
                                ShapeToString({call.k, call.n}),
                                call.batch > 1 ? absl::StrCat(", ", call.batch, " times") : "")};
}

StepOutline OutlineOf(const StridedMatmul& call) {
  StepOutline outline =
      OutlineOf(MatmulCall{.batch = call.batch(), .m = call.m(), .n = call.n(), .k = call.k()});
  if (call.adds) outline.operations["scatter sum"] = 1;
  return outline;
}

std::vector<std::string> OperationsOf(const StepOutline& step) {
  std::vector<std::string> words;
  words.reserve(step.operations.size());
  for (const auto& [name, count] : step.operations) {
    words.push_back(count == 1 ? name : absl::StrCat(name, " (", count, ")"));
  }
  return words;
}

// Graphviz gives a meaning to backslashes and to HTML's entities.
std::string DotLabel(absl::string_view text) {
  const std::string escaped =
      absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}, {"\n", "\\n"}});
  return absl::StrCat("label=\"", escaped, "\"");
}

class Writer {
 public:
  Writer(const Plan& plan, const PlanNames& names) : plan_(plan), names_(names) {}

  PlanOutline Write(const std::string& heading) && {
    outline_.text = heading + "\n";
    outline_.dot = absl::StrCat("digraph plan {\n  ", DotLabel(heading), ";\n  labelloc=t;\n");
    for (const Step& step : plan_.steps) {
      if (IsFull()) break;
      AddStep(step);
    }
    if (const int left = Count(plan_.steps) - Count(outline_.steps); left > 0) {
      const std::string more = absl::StrCat("and ", left, " more steps");
      absl::StrAppend(&outline_.text, "\n", more, "\n");
      absl::StrAppend(&outline_.dot, "  more [shape=plaintext, ", DotLabel(more), "];\n");
    }
    outline_.dot += "}\n";
    return std::move(outline_);
  }

 private:
  bool IsFull() const {
    return Count(outline_.steps) >= kMaxSteps ||
           outline_.text.size() + outline_.dot.size() >= kMaxBytes;
  }

  void AddStep(const Step& step) {
    const StepOutline& own = outline_.steps.emplace_back(
        std::visit([](const auto& each) { return OutlineOf(each); }, step));
    const std::string title = absl::StrCat(outline_.steps.size(), ". ", own.title);
    const std::string node = absl::StrCat("step", outline_.steps.size());
    std::vector<std::string> lines = OperationsOf(own);
    absl::StrAppend(&outline_.text, "\n", title, "\n");
    AddLine("fuses  ", lines);
    lines.insert(lines.begin(), title);
    absl::StrAppend(&outline_.dot, "  ", node, " [shape=box, ",
                    DotLabel(absl::StrJoin(lines, "\n")), "];\n");

    const BufferUses uses = UsesOf(step);
    AddLine("reads  ", Link(node, uses.read, /*writes=*/false));
    AddLine("writes ", Link(node, uses.written, /*writes=*/true));
  }

  void AddLine(absl::string_view verb, const std::vector<std::string>& words) {
    if (words.empty()) return;
    absl::StrAppend(&outline_.text, "   ", verb, absl::StrJoin(words, ", "), "\n");
  }

  // Draws the edges between a step and its buffers, and returns their names.
  std::vector<std::string> Link(const std::string& step, absl::Span<const int> buffers,
                                bool writes) {
    const std::set<int> distinct(buffers.begin(), buffers.end());
    std::vector<std::string> words;
    for (const int buffer : distinct) {
      if (Count(words) == kMaxBuffersOfStep) {
        words.push_back(absl::StrCat("and ", Count(distinct) - kMaxBuffersOfStep, " more"));
        break;
      }
      words.push_back(Introduce(buffer));
      if (writes) {
        absl::StrAppend(&words.back(), " (", SizeToString(plan_.buffers[buffer].size_bytes), ")");
      }
      const std::string node = absl::StrCat("buffer", buffer);
      absl::StrAppend(&outline_.dot, "  ", writes ? step : node, " -> ", writes ? node : step,
                      ";\n");
    }
    return words;
  }

  // A buffer's name. At its first use, this draws it.
  const std::string& Introduce(int number) {
    const auto [name, is_new] = buffer_names_.try_emplace(number);
    if (!is_new) return name->second;
    const PlanBuffer& buffer = plan_.buffers[number];
    using enum PlanBuffer::Kind;
    switch (buffer.kind) {
      case kInput: name->second = names_.inputs[buffer.index]; break;
      case kOutput: name->second = names_.outputs[buffer.index]; break;
      case kLiteral: name->second = absl::StrCat("constant ", buffer.index + 1); break;
      case kTemporary: name->second = absl::StrCat("t", ++temporary_count_); break;
    }
    absl::StrAppend(&outline_.dot, "  buffer", number, " [",
                    buffer.kind == kTemporary ? "shape=plaintext, " : "",
                    DotLabel(absl::StrCat(name->second, "\n", SizeToString(buffer.size_bytes))),
                    "];\n");
    return name->second;
  }

  const Plan& plan_;
  const PlanNames& names_;
  PlanOutline outline_;
  absl::flat_hash_map<int, std::string> buffer_names_;
  int temporary_count_ = 0;
};

}  // namespace

PlanOutline Outline(const Plan& plan, const PlanNames& names, const std::string& heading) {
  return Writer(plan, names).Write(heading);
}

std::string SizeToString(int64_t size_bytes) {
  static constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  if (size_bytes < 1024) return absl::StrCat(size_bytes, size_bytes == 1 ? " byte" : " bytes");
  double size = static_cast<double>(size_bytes) / 1024;
  size_t unit = 0;
  for (; size >= 1024 && unit + 1 < kUnits.size(); ++unit) size /= 1024;
  return absl::StrFormat("%.1f %s", size, kUnits[unit]);
}

}  // namespace gradwire
