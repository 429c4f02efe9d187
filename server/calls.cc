#include "server/calls.h"

#include <algorithm>
#include <exception>
#include <new>

#include "absl/container/flat_hash_map.h"
#include "core/base/status.h"
#include "core/engine/errors.h"
#include "server/call_context.h"
#include "server/handlers.h"
#include "server/lifetimes.h"
#include "server/messages.h"
#include "server/methods.h"

namespace gradwire::server {
namespace {

using google::protobuf::Message;

struct Setting {
  Backend& backend;
  const Caller& caller;
  std::optional<int64_t> room_bytes;
};

void LimitFormat(int64_t room_bytes, v1::ReplyFormat& format) {
  if (format.max_bytes() != 0 && format.max_bytes() <= room_bytes) return;
  format.set_max_bytes(std::max<int64_t>(room_bytes, 1));  // 0 would mean the default.
}

absl::Status CheckFits(size_t size_bytes, int64_t room_bytes) {
  if (std::cmp_less_equal(size_bytes, room_bytes)) return absl::OkStatus();
  return Failure(Reason::kReplyTooLarge, "the step's reply could take ", size_bytes,
                 " bytes, and the batch's has room for ", std::max<int64_t>(room_bytes, 0),
                 " more: raise max_bytes, send fewer steps, or use RunStream");
}

absl::Status CheckFits(const Message& reply, std::optional<int64_t> room_bytes) {
  return room_bytes ? CheckFits(reply.ByteSizeLong(), *room_bytes) : absl::OkStatus();
}

// An optimizer's step may write in place, and then cannot be undone once its reply is known.
size_t MaxReplyBytes(const v1::StepOptimizerRequest& request) {
  constexpr size_t kFixedBytes = 256;
  constexpr size_t kOutputBytes = 24;
  size_t size_bytes = kFixedBytes;
  for (const std::string& name : request.transform().outputs()) {
    size_bytes += name.size() + kOutputBytes;
  }
  return size_bytes;
}

// The handler described the object that it made, which gives way to the one that has the name.
template <typename Reply>
void ReportOpened(const Object& /*opened*/, Reply& reply) {
  reply.set_opened(true);
}

void ReportOpened(const Object& opened, v1::CreateParametersResponse& reply) {
  const auto& parameters = std::get<ParametersRef>(opened);
  reply.set_opened(true);
  reply.clear_seed();
  reply.clear_info();
  Encode(*parameters->schema(), *parameters->Snapshot(), *reply.mutable_info());
}

template <typename Request, typename Reply>
absl::Status RunAndCommit(Request& request, Reply& reply, const Setting& setting) {
  constexpr bool kCanOpen = requires { reply.opened(); };
  const JobScope job(setting.backend.account, [&] { return setting.caller.CheckPresent(); });
  CallContext context(setting.backend, setting.caller);
  if constexpr (requires { request.lifetime(); }) {
    GW_RETURN_IF_ERROR(UseLifetime(request.lifetime(), kCanOpen, context));
  }
  if constexpr (requires { request.release(); }) {
    GW_RETURN_IF_ERROR(ReleaseObjects(request.release(), context));
  }
  if constexpr (requires { request.format(); }) {
    if (setting.room_bytes) LimitFormat(*setting.room_bytes, *request.mutable_format());
  }
  if constexpr (std::is_same_v<Request, v1::StepOptimizerRequest>) {
    if (setting.room_bytes) {
      GW_RETURN_IF_ERROR(CheckFits(MaxReplyBytes(request), *setting.room_bytes));
    }
  }

  GW_RETURN_IF_ERROR(Handle(request, reply, context));

  GW_RETURN_IF_ERROR(CheckNamedObject(context));
  if constexpr (kCanOpen) {
    if (context.opened()) ReportOpened(context.opened()->object, reply);
  }
  if constexpr (requires { reply.stats(); }) {
    Encode(context.stats(), setting.backend.device_name, *reply.mutable_stats());
  }
  if (context.transaction().can_be_undone()) {
    GW_RETURN_IF_ERROR(CheckFits(reply, setting.room_bytes));
  }
  context.Commit();
  if constexpr (std::is_same_v<Reply, v1::StepOptimizerResponse>) {
    if (reply.skipped()) setting.caller.NoteRefusal(Reason::kNonFiniteGradient);
  }
  return absl::OkStatus();
}

template <typename Request, typename Reply>
absl::Status RunOnce(Request& request, Reply& reply, const Setting& setting) {
  if constexpr (requires { request.request_id(); }) {
    if (request.has_request_id()) {
      const Fingerprint work = FingerprintOf(request);
      GW_ASSIGN_OR_RETURN(
          const RequestLog::Outcome outcome,
          setting.backend.requests.RunOnce({request.request_id(), work}, setting.caller, reply,
                                           [&] { return RunAndCommit(request, reply, setting); }));
      if (outcome == RequestLog::Outcome::kRan) return absl::OkStatus();
      GW_RETURN_IF_ERROR(CheckFits(reply, setting.room_bytes));
      if constexpr (requires { request.release(); }) {
        return ReleaseNow(request.release(), setting.backend, setting.caller);
      }
      return absl::OkStatus();
    }
  }
  return RunAndCommit(request, reply, setting);
}

template <typename Request, typename Reply>
absl::Status RunMethod(Message& request, Message& untyped_reply, const Setting& setting) {
  auto& reply = static_cast<Reply&>(untyped_reply);
  GW_RETURN_IF_ERROR(RunOnce(static_cast<Request&>(request), reply, setting));
  // Last, so that a repeat too has the present time.
  if constexpr (requires { reply.clock(); }) {
    setting.backend.requests.ReadClock(*reply.mutable_clock());
  }
  return absl::OkStatus();
}

// By the type of the request.
using Methods = absl::flat_hash_map<const google::protobuf::Descriptor*,
                                    absl::Status (*)(Message&, Message&, const Setting&)>;

const Methods& AllMethods() {
#define GW_ROW(Method) \
  {v1::Method##Request::descriptor(), RunMethod<v1::Method##Request, v1::Method##Response>},
  static const Methods kMethods = {GW_FOR_EACH_METHOD(GW_ROW)};
#undef GW_ROW
  return kMethods;
}

}  // namespace

absl::Status RunCall(Message& request, Message& reply, Backend& backend, const Caller& caller,
                     std::optional<int64_t> room_bytes) {
  const auto method = AllMethods().find(request.GetDescriptor());
  if (method == AllMethods().end()) {
    return Failure(Reason::kServerFault, "no handler takes a ", request.GetDescriptor()->name());
  }
  absl::Status status = method->second(request, reply, {backend, caller, room_bytes});
  if (!status.ok()) caller.NoteRefusal(ReasonOf(status));
  return status;
}

absl::Status ReleaseNow(const Strings& handles, Backend& backend, const Caller& caller) {
  CallContext context(backend, caller);
  GW_RETURN_IF_ERROR(ReleaseObjects(handles, context));
  context.Commit();
  return absl::OkStatus();
}

absl::Status CatchExceptions(absl::FunctionRef<absl::Status()> work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return Failure(Reason::kOutOfMemory, "the server's host is out of memory");
  } catch (const std::exception& error) {
    return Failure(Reason::kServerFault, "unexpected exception: ", error.what());
  }
}

}  // namespace gradwire::server
