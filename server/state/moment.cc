#include "server/state/moment.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"

namespace gradwire::server::state {
namespace {

// Right only if nothing is written meanwhile.
Moment Look(const NamedObjects& named) {
  Moment moment = {.damaged_names = named.damaged};
  absl::flat_hash_set<int64_t> sets;
  for (const auto& [name, object] : named.objects) {
    const CapturedObject& captured = moment.objects.emplace_back(CaptureObject(name, object));
    if (captured.kind == Kind::kParameters) sets.insert(captured.set);
  }
  for (const auto& [name, object] : named.objects) {
    const auto* optimizer = std::get_if<OptimizerRef>(&object);
    if (optimizer != nullptr && sets.insert((*optimizer)->parameters()->schema()->id()).second) {
      moment.objects.push_back(CaptureObject("", (*optimizer)->parameters()));
    }
  }
  absl::c_stable_sort(moment.objects, [](const auto& a, const auto& b) { return a.kind < b.kind; });
  return moment;
}

bool AreOneMoment(const Moment& first, const Moment& second) {
  return first.damaged_names == second.damaged_names &&
         absl::c_equal(first.objects, second.objects, [](const auto& a, const auto& b) {
           return a.name == b.name && a.state == b.state;
         });
}

std::vector<std::shared_ptr<SharedObject>> WritableAmong(const NamedObjects& named) {
  std::vector<std::shared_ptr<SharedObject>> writable;
  for (const auto& [name, object] : named.objects) {
    if (const auto* parameters = std::get_if<ParametersRef>(&object)) {
      writable.push_back(*parameters);
    } else if (const auto* gradients = std::get_if<GradientsRef>(&object)) {
      writable.push_back(*gradients);
    } else if (const auto* optimizer = std::get_if<OptimizerRef>(&object)) {
      writable.insert(writable.end(), {*optimizer, (*optimizer)->parameters()});
    }
  }
  return writable;
}

}  // namespace

CapturedObject CaptureObject(std::string name, Object object) {
  CapturedObject captured = {.name = std::move(name), .object = std::move(object)};
  if (const auto* parameters = std::get_if<ParametersRef>(&captured.object)) {
    captured.set = (*parameters)->schema()->id();
    captured.state = (*parameters)->Snapshot();
  } else if (const auto* gradients = std::get_if<GradientsRef>(&captured.object)) {
    captured.kind = Kind::kGradients;
    captured.set = (*gradients)->schema()->id();
    captured.state = (*gradients)->Snapshot();
  } else if (const auto* optimizer = std::get_if<OptimizerRef>(&captured.object)) {
    captured.kind = Kind::kOptimizer;
    captured.set = (*optimizer)->parameters()->schema()->id();
    captured.state = (*optimizer)->Snapshot();
    const auto values = (*optimizer)->parameters()->Snapshot();
    const auto& histories = captured.As<OptimizerState>();
    for (size_t i = 0; i < histories.size(); ++i) {
      captured.has_master.push_back(histories[i].HasMasterOf(values->buffers[i]));
    }
  } else {
    captured.kind = Kind::kGraph;
    captured.state = std::get<GraphRef>(captured.object);
  }
  return captured;
}

Moment CaptureMoment(const HandleTable& handles) {
  // A state never comes back, so two looks that agree saw what held between them.
  constexpr int kTries = 4;
  for (int i = 0; i < kTries; ++i) {
    Moment moment = Look(handles.AllNamed());
    if (AreOneMoment(moment, Look(handles.AllNamed()))) return moment;
  }
  // Only as a last resort, since all these writers then wait for the slowest of them.
  const NamedObjects named = handles.AllNamed();
  Transaction never_committed;
  never_committed.Lock(WritableAmong(named));
  return Look(named);
}

}  // namespace gradwire::server::state
