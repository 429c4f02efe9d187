#pragma once

#include <memory>
#include <string>

#include "absl/synchronization/mutex.h"
#include "core/base/lru_cache.h"
#include "core/device/communicator.h"
#include "core/device/fair_queue.h"
#include "server/group/board.h"
#include "server/group/links.h"
#include "server/group/options.h"

namespace gradwire::server {

// What a server's collectives share. It must go before the device does.
struct Group {
  // `tokens` is null where the server asks for none, and must outlive the result.
  static absl::StatusOr<std::unique_ptr<Group>> Open(GroupOptions options, const TlsOptions& tls,
                                                     const TokenFile* tokens);

  Group(GroupOptions given, const TlsOptions& tls, const TokenFile* tokens)
      : options(std::move(given)), board(options, tokens), links(options, tls, tokens) {}

  const GroupOptions options;
  Board board;
  Links links;

  // Rank 0 takes its turn first, and so decides the order for all.
  FairQueue turns;
  // These two are for the turn's holder. Ranks that connected in one meeting have the same name.
  std::unique_ptr<Communicator> communicator;
  std::string communicator_name;

  // On rank 0: meetings of other ranks that it has answered, whose offers may linger a moment.
  absl::Mutex mutex;
  LruCache<std::string, bool> answered ABSL_GUARDED_BY(mutex){1 << 16};
};

}  // namespace gradwire::server
