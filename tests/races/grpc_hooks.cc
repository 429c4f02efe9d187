// ThreadSanitizer cannot see into gRPC's completion queues either. These definitions tell it that
// an operation starts before its own event is taken, and order nothing else.
#include <dlfcn.h>
#include <grpc/grpc.h>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
void __tsan_acquire(void* address);
void __tsan_release(void* address);
}

// Each operation begins here. It is internal to gRPC, and so has no header and a mangled name.
bool grpc_cq_begin_op(grpc_completion_queue* queue,
                      void* tag);  // NOLINT(misc-use-internal-linkage)

bool grpc_cq_begin_op(grpc_completion_queue* queue, void* tag) {
  static const auto kOriginal = reinterpret_cast<decltype(&grpc_cq_begin_op)>(
      dlsym(RTLD_NEXT, "_Z16grpc_cq_begin_opP21grpc_completion_queuePv"));
  if (tag != nullptr) __tsan_release(tag);
  return kOriginal(queue, tag);
}

grpc_event grpc_completion_queue_next(grpc_completion_queue* cq, gpr_timespec deadline,
                                      void* reserved) {
  static const auto kOriginal = reinterpret_cast<decltype(&grpc_completion_queue_next)>(
      dlsym(RTLD_NEXT, "grpc_completion_queue_next"));
  const grpc_event event = kOriginal(cq, deadline, reserved);
  if (event.type == GRPC_OP_COMPLETE && event.tag != nullptr) __tsan_acquire(event.tag);
  return event;
}
// NOLINTEND(readability-identifier-naming)
