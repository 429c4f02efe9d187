// What the operating system offers this process.
#pragma once

#include <cstdint>
#include <memory>

#include "core/device/memory_pool.h"

namespace gradwire::cpu {

// These two respect the limits of a container or a service.
int UsableCores();
int64_t UsableMemoryBytes();

// Its blocks can be read kOverreadBytes past their ends, and large ones lie on huge pages.
std::unique_ptr<Allocator> NewHostAllocator();

}  // namespace gradwire::cpu
