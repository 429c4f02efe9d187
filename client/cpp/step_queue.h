// How a pipeline's steps reach the server.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "client/cpp/connection.h"
#include "gradwire/handle.h"

namespace gradwire::v1 {
class Step;
class StepResult;
}  // namespace gradwire::v1

namespace gradwire::client {

// A call that hasn't been answered. Its functions keep alive the objects that it uses.
struct QueuedStep {
  Effect effect;
  // Runs for each sending, since by then a handle may have replaced a label.
  std::function<absl::Status(const Envelope&, v1::Step&)> encode;
  std::function<void(v1::StepResult&)> take_result;
};

// Runs steps in order, up to the first that fails. For one thread at a time.
class StepQueue {
 public:
  explicit StepQueue(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {}
  virtual ~StepQueue() = default;

  // For the next step. It differs from those of the unanswered steps, and of other queues.
  virtual std::string NextLabel() const = 0;

  void Add(QueuedStep step) {
    Enqueue(std::move(step));
    ++steps_added_;
  }

  // Returns once that many steps are done, or with the failure that prevents it.
  virtual absl::Status WaitFor(int64_t step_count) = 0;

  // Fails the unanswered steps, and frees what they hold.
  virtual void Abandon() = 0;

  virtual int64_t steps_done() const = 0;
  int64_t steps_added() const { return steps_added_; }
  Connection& connection() const { return *connection_; }

 protected:
  // Drops the step if an earlier one has failed.
  virtual void Enqueue(QueuedStep step) = 0;

 private:
  const std::shared_ptr<Connection> connection_;
  int64_t steps_added_ = 0;
};

std::shared_ptr<StepQueue> MakeBatchQueue(std::shared_ptr<Connection> connection,
                                          RequestId request_id);

std::shared_ptr<StepQueue> MakeStreamQueue(std::shared_ptr<Connection> connection);

}  // namespace gradwire::client
