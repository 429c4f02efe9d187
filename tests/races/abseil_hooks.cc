// Debian's Abseil is built without ThreadSanitizer, which so cannot see its locks. These
// definitions take the place of the library's, for gRPC too, and tell it what each lock orders.
#include <dlfcn.h>

#include <cstring>

#include "absl/synchronization/mutex.h"

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
void __tsan_acquire(void* address);
void __tsan_release(void* address);
void __tsan_ignore_thread_begin();
void __tsan_ignore_thread_end();
}
// NOLINTEND(readability-identifier-naming)

namespace {

enum Effect { kAcquires = 1, kReleases = 2, kWaits = kAcquires | kReleases };

template <auto kMethod, typename Result, typename Self, typename... Parameters>
auto OriginalOf(Result (Self::*method)(Parameters...)) {
  static const auto kOriginal = [&] {
    void* address = nullptr;
    std::memcpy(&address, &method, sizeof address);
    Dl_info symbol;
    dladdr(address, &symbol);
    return reinterpret_cast<Result (*)(Self*, Parameters...)>(dlsym(RTLD_NEXT, symbol.dli_sname));
  }();
  return kOriginal;
}

class Handover {
 public:
  Handover(void* mutex, Effect effect) : mutex_(mutex), effect_(effect) {
    if ((effect_ & kReleases) != 0) __tsan_release(mutex_);
    __tsan_ignore_thread_begin();  // Abseil evaluates other threads' conditions in here.
  }
  ~Handover() {
    __tsan_ignore_thread_end();
    if ((effect_ & kAcquires) != 0) __tsan_acquire(mutex_);
  }

 private:
  void* const mutex_;
  const Effect effect_;
};

template <auto kMethod, typename... Arguments>
auto Forward(absl::Mutex* mutex, Effect effect, Arguments&&... arguments) {
  const auto original = OriginalOf<kMethod>(kMethod);
  const Handover handover(mutex, effect);
  return original(arguments...);
}

}  // namespace

// NOLINTBEGIN(clang-diagnostic-thread-safety-analysis,
// readability-inconsistent-declaration-parameter-name)
namespace absl {

void Mutex::Lock() { Forward<&Mutex::Lock>(this, kAcquires, this); }
void Mutex::Unlock() { Forward<&Mutex::Unlock>(this, kReleases, this); }
bool Mutex::TryLock() { return Forward<&Mutex::TryLock>(this, kAcquires, this); }

bool Mutex::AwaitWithTimeout(const Condition& condition, Duration timeout) {
  return Forward<&Mutex::AwaitWithTimeout>(this, kWaits, this, condition, timeout);
}

void CondVar::Wait(Mutex* mutex) { Forward<&CondVar::Wait>(mutex, kWaits, this, mutex); }

bool CondVar::WaitWithTimeout(Mutex* mutex, Duration timeout) {
  return Forward<&CondVar::WaitWithTimeout>(mutex, kWaits, this, mutex, timeout);
}

bool CondVar::WaitWithDeadline(Mutex* mutex, Time deadline) {
  return Forward<&CondVar::WaitWithDeadline>(mutex, kWaits, this, mutex, deadline);
}

}  // namespace absl
// NOLINTEND(clang-diagnostic-thread-safety-analysis,
// readability-inconsistent-declaration-parameter-name)
