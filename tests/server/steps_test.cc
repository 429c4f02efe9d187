// What batches do when their client goes away, which a test over the network cannot time.
#include "server/steps.h"

#include <gmock/gmock.h>

#include <set>

#include "absl/strings/str_replace.h"
#include "core/cpu/cpu_device.h"
#include "server/labels.h"
#include "tests/server/fakes.h"

namespace gradwire::server {
namespace {

class BatchTest : public testing::Test {
 protected:
  // Adds 1, 10 and 100 to an accumulator, and reads it.
  v1::RunBatchResponse Send(const std::string& fields, const Caller& caller) {
    std::string text = R"(
        steps { label: 'p' create_parameters { tensors { name: 'w' tensor { floats: 0 } } } }
        steps { label: 'total' create_accumulator { parameters: '$p' } })";
    for (const int weight : {1, 10, 100}) {
      absl::StrAppend(&text, R"(steps { compute_gradient {
          computation { text: 'loss = 1 * w' parameters { parameters: '$p' } }
          targets { parameters: '$p' into: '$total' weight: )",
                      weight, "} } }");
    }
    auto request = FromText<v1::RunBatchRequest>(
        text + "steps { read_gradients { gradients: '$total' } } release: ['$p', '$total'] " +
        fields);
    v1::RunBatchResponse reply;
    EXPECT_EQ(RunBatch(request, reply, backend_, caller), absl::OkStatus());
    return reply;
  }

  Backend backend_{std::make_unique<Engine>(OpenCpuDevice({.threads = 1})), "", {}};
};

TEST_F(BatchTest, StopsAndReleasesWhenItsClientGoesAway) {
  const v1::RunBatchResponse reply = Send("", FakeCaller(3));
  EXPECT_EQ(reply.results_size(), 3);
  EXPECT_EQ(reply.failure().info().reason(), "CANCELLED");
  EXPECT_EQ(backend_.handles.counts(), HandleCounts());
}

TEST_F(BatchTest, RepeatsGoOnWhereEarlierCopiesWereCutShort) {
  const std::string id = "request_id { id: 'a' }";
  EXPECT_EQ(Send(id, FakeCaller(0)).results_size(), 0);
  EXPECT_EQ(Send(id, FakeCaller(3)).results_size(), 3);
  EXPECT_EQ(Send(id, FakeCaller(0)).results_size(), 3);
  EXPECT_EQ(Send(id, FakeCaller(1)).results_size(), 4);

  const v1::RunBatchResponse reply = Send(id, FakeCaller());
  ASSERT_EQ(reply.results_size(), 6) << reply.failure().message();
  EXPECT_FALSE(reply.has_failure());
  EXPECT_EQ(reply.results(5).read_gradients().tensors(0).tensor().floats(0), 111);
  EXPECT_EQ(backend_.handles.counts(), HandleCounts());
  EXPECT_EQ(Send(id, FakeCaller()).DebugString(), reply.DebugString());
}

void CollectOtherStrings(const google::protobuf::Descriptor& message,
                         std::set<std::string>& names) {
  for (int i = 0; i < message.field_count(); ++i) {
    const google::protobuf::FieldDescriptor& field = *message.field(i);
    if (field.message_type() != nullptr) CollectOtherStrings(*field.message_type(), names);
    if (field.type() == field.TYPE_STRING && !HoldsHandles(field)) names.emplace(field.name());
  }
}

// A new field for a handle must be added to HoldsHandles, and any other new string here.
TEST(LabelsTest, EveryStringOfAStepIsKnownToHoldHandlesOrNot) {
  std::set<std::string> names;
  CollectOtherStrings(*v1::Step::descriptor(), names);
  EXPECT_THAT(names,
              testing::ElementsAre("epoch", "frozen", "id", "inputs", "key", "known_pattern_id",
                                   "label", "lease", "name", "names", "output", "outputs", "prefix",
                                   "state", "text", "weight_output"));
}

TEST(LabelsTest, EachCallOfAStepHasItsReplyUnderTheSameNumber) {
  const google::protobuf::OneofDescriptor& calls = *v1::Step::descriptor()->FindOneofByName("call");
  for (int i = 0; i < calls.field_count(); ++i) {
    const auto* reply = v1::StepResult::descriptor()->FindFieldByNumber(calls.field(i)->number());
    ASSERT_NE(reply, nullptr);
    EXPECT_EQ(absl::StrReplaceAll(reply->message_type()->name(), {{"Response", "Request"}}),
              calls.field(i)->message_type()->name());
  }
}

}  // namespace
}  // namespace gradwire::server
