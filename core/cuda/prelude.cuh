// Device code that every generated kernel starts with. It includes nothing, so NVRTC needs no
// files at run time. Each elementwise primitive is the function op_NAME.

// Generated code declares some variables that it may not need, and errors would drown in that.
#pragma nv_diag_suppress 177

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;

#define FUNCTION __device__ __forceinline__
#define GENERIC      \
  template <class T> \
  FUNCTION

constexpr u32 kBlock = 256;

// Storage.

struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};
struct boolean {
  u8 byte;
};

// Moves as one access of up to 128 bits.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T lane[N];
};

GENERIC T widen(T x) { return x; }
FUNCTION int widen(u8 x) { return x; }
FUNCTION bool widen(boolean x) { return x.byte != 0; }
FUNCTION float widen(bf16 x) { return __uint_as_float(u32(x.bits) << 16); }
FUNCTION float widen(f16 x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}

// Converts to a stored type, as Elementwise::kCast says.
template <class To>
struct Narrow {
  GENERIC static To from(T x) { return To(x); }
};
template <>
struct Narrow<int> {
  GENERIC static int from(T x) { return int(x); }
  FUNCTION static int from(float x) { return x != x ? 0 : __float2int_rz(x); }
  FUNCTION static int from(double x) { return x != x ? 0 : __double2int_rz(x); }
};
template <>
struct Narrow<i64> {
  GENERIC static i64 from(T x) { return x; }
  FUNCTION static i64 from(float x) { return x != x ? 0 : __float2ll_rz(x); }
  FUNCTION static i64 from(double x) { return x != x ? 0 : __double2ll_rz(x); }
};
template <>
struct Narrow<u8> {
  GENERIC static u8 from(T x) { return u8(Narrow<int>::from(x)); }
};
template <>
struct Narrow<boolean> {
  GENERIC static boolean from(T x) { return {u8(x != T(0))}; }
};
template <>
struct Narrow<f16> {
  GENERIC static f16 from(T x) {
    f16 narrow;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(float(x)));
    return narrow;
  }
};
template <>
struct Narrow<bf16> {
  // By hand, since the instruction needs sm_80.
  GENERIC static bf16 from(T x) {
    const u32 bits = __float_as_uint(float(x));
    return {u16(x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
  }
};

// Arithmetic. Integers go through unsigned types, whose overflow wraps.

GENERIC T bits_of(T x) { return x; }
FUNCTION u32 bits_of(int x) { return x; }
FUNCTION u64 bits_of(i64 x) { return x; }

template <class T>
constexpr bool kIsFloat = T(0.5) != T(0);

GENERIC T op_negate(T x) { return T(-bits_of(x)); }
GENERIC T op_add(T a, T b) { return T(bits_of(a) + bits_of(b)); }
GENERIC T op_subtract(T a, T b) { return T(bits_of(a) - bits_of(b)); }
GENERIC T op_multiply(T a, T b) { return T(bits_of(a) * bits_of(b)); }
GENERIC T op_divide(T a, T b) { return a / b; }
GENERIC T op_sign(T x) { return x > 0 ? T(1) : x < 0 ? T(-1) : x != x ? x : T(0); }

GENERIC T op_abs(T x) {
  if constexpr (kIsFloat<T>)
    return fabs(x);
  else
    return x < 0 ? op_negate(x) : x;
}

GENERIC T op_modulo(T a, T b) {
  T rest;
  if constexpr (kIsFloat<T>) {
    rest = fmod(a, b);
    if (rest == 0) return copysign(T(0), b);
  } else {
    rest = b == 0 || b == -1 ? 0 : a % b;
  }
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

GENERIC T op_floor_divide(T a, T b) {
  if constexpr (kIsFloat<T>) {
    if (b == 0) return a / b;
    // From the exact remainder: floor(a / b) would round up when a / b is just short of a whole.
    const T rest = fmod(a, b);
    const T quotient = (a - rest) / b - T(rest != 0 && (rest < 0) != (b < 0));
    if (quotient == 0) return copysign(T(0), a / b);
    const T whole = floor(quotient);
    return quotient - whole > T(0.5) ? whole + 1 : whole;
  } else {
    if (b == 0) return 0;
    if (b == -1) return op_negate(a);
    return a / b - T(a % b != 0 && (a < 0) != (b < 0));
  }
}

GENERIC T op_power(T base, T exponent) {
  if constexpr (kIsFloat<T>) {
    return pow(base, exponent);
  } else {
    if (exponent < 0) return base != 1 && base != -1 ? 0 : (exponent & 1) != 0 ? base : 1;
    T power = 1;
    for (; exponent != 0; exponent >>= 1, base = op_multiply(base, base)) {
      if ((exponent & 1) != 0) power = op_multiply(power, base);
    }
    return power;
  }
}

// clang-format off
#define AS_IN_C(name) GENERIC T op_##name(T x) { return name(x); }
AS_IN_C(exp) AS_IN_C(expm1) AS_IN_C(log) AS_IN_C(log1p) AS_IN_C(log2) AS_IN_C(sqrt)
AS_IN_C(sin) AS_IN_C(cos) AS_IN_C(tan) AS_IN_C(asin) AS_IN_C(acos) AS_IN_C(atan)
AS_IN_C(sinh) AS_IN_C(cosh) AS_IN_C(tanh) AS_IN_C(asinh) AS_IN_C(acosh) AS_IN_C(atanh)
AS_IN_C(erf) AS_IN_C(erfc) AS_IN_C(lgamma) AS_IN_C(floor) AS_IN_C(ceil);
// clang-format on

GENERIC T op_round(T x) { return rint(x); }
GENERIC T op_atan2(T y, T x) { return atan2(y, x); }
GENERIC T op_relu(T x) { return x <= 0 ? T(0) : x; }
GENERIC T op_chain(T cotangent, T slope) { return cotangent == 0 ? T(0) : cotangent * slope; }
GENERIC T op_chain_divide(T cotangent, T by) { return cotangent == 0 ? T(0) : cotangent / by; }
GENERIC T op_maximum(T a, T b) { return a > b || a != a ? a : b; }
GENERIC T op_minimum(T a, T b) { return a < b || a != a ? a : b; }

#if __CUDA_ARCH__ >= 800
// One instruction in place of three.
FUNCTION float op_maximum(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
FUNCTION float op_minimum(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

GENERIC T op_sigmoid(T x) {
  const T small = exp(-fabs(x));
  return (x < 0 ? small : T(1)) / (1 + small);
}

GENERIC T op_log_add_exp(T a, T b) {
  return op_maximum(a, b) + log1p(exp(a == b ? T(0) : -fabs(a - b)));
}

GENERIC T op_digamma(T argument) {
  double x = argument;
  if (x == 0) return T(-1 / x);
  double sum = 0;
  if (x < 0) {
    if (x == floor(x)) return T(__longlong_as_double(0x7ff8000000000000));
    sum = -3.14159265358979323846 * cospi(x) / sinpi(x);
    x = 1 - x;
  }
  for (; x < 12; x += 1) sum -= 1 / x;
  // The asymptotic series, in Bernoulli numbers.
  const double r = 1 / (x * x);
  const double tail = 1.0 / 240 - r * (1.0 / 132 - r * (691.0 / 32760 - r / 12));
  return T(sum + log(x) - 0.5 / x - r * (1.0 / 12 - r * (1.0 / 120 - r * (1.0 / 252 - r * tail))));
}

GENERIC bool op_equal(T a, T b) { return a == b; }
GENERIC bool op_not_equal(T a, T b) { return a != b; }
GENERIC bool op_less(T a, T b) { return a < b; }
GENERIC bool op_less_equal(T a, T b) { return a <= b; }
GENERIC T op_not(T x) { return ~x; }
FUNCTION bool op_not(bool x) { return !x; }
GENERIC T op_and(T a, T b) { return a & b; }
GENERIC T op_or(T a, T b) { return a | b; }
GENERIC T op_select(bool condition, T a, T b) { return condition ? a : b; }

// Mirrors FaultRecord on the host. The first thread to raise it fills it in.
struct Fault {
  u32 raised;
  int site;
  i64 index;
  i64 position;
};

// Never traps, since that would poison the context for every client.
FUNCTION i64 op_check_index(i64 index, i64 size, i64 position, int site, Fault* fault) {
  if (index >= -size && index < size) return index < 0 ? index + size : index;
  if (atomicCAS(&fault->raised, 0u, 1u) == 0) {
    fault->site = site;
    fault->index = index;
    fault->position = position;
  }
  return 0;
}

GENERIC T op_uniform(i64 key, i64 counter) {
  const u32 keys[3] = {u32(key), u32(key >> 32), u32(key) ^ u32(key >> 32) ^ 0x1BD11BDA};
  constexpr int kRotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
  u32 a = u32(counter) + keys[0];
  u32 b = u32(counter >> 32) + keys[1];
#pragma unroll
  for (int round = 0; round < 20; ++round) {
    a += b;
    b = (b << kRotations[round % 8] | b >> (32 - kRotations[round % 8])) ^ a;
    if (round % 4 == 3) {
      const int injection = round / 4 + 1;
      a += keys[injection % 3];
      b += keys[(injection + 1) % 3] + injection;
    }
  }
  if constexpr (sizeof(T) == 4)
    return float(a >> 8) * 0x1p-24f;
  else
    return double((u64(a) << 32 | b) >> 11) * 0x1p-53;
}

// One shared copy of a long function, for kernels that call very many.
template <auto kFunction, class... T>
__device__ __noinline__ auto outlined(T... operands) {
  return kFunction(operands...);
}

// Reductions.

#define COMBINER(name)                                        \
  struct combine_##name {                                     \
    GENERIC static T of(T a, T b) { return op_##name(a, b); } \
  }
COMBINER(add);
COMBINER(multiply);
COMBINER(maximum);
COMBINER(minimum);

GENERIC T exchange(T x, u32 mask) { return __shfl_xor_sync(0xffffffff, x, mask); }
FUNCTION bool exchange(bool x, u32 mask) { return exchange(int(x), mask) != 0; }

// Combines each run of kGroup threads. All of the block must call it, and all get their result.
template <class Combine, u32 kGroup, class T>
FUNCTION T across_group(T x) {
#pragma unroll
  for (u32 mask = (kGroup < 32 ? kGroup : 32) / 2; mask > 0; mask /= 2) {
    x = Combine::of(x, exchange(x, mask));
  }
  if constexpr (kGroup > 32) {
    __shared__ T of_warp[kBlock / 32];
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = x;
    __syncthreads();
    const u32 first = threadIdx.x / kGroup * (kGroup / 32);
    x = of_warp[first];
#pragma unroll
    for (u32 warp = 1; warp < kGroup / 32; ++warp) x = Combine::of(x, of_warp[first + warp]);
    __syncthreads();
  }
  return x;
}

// Combines the threads that are a multiple of `width` apart. All of the block must call it, and
// the first `width` get the results.
template <class Combine, class T>
FUNCTION T across_rows(T x, u32 width) {
  __shared__ T of_thread[kBlock];
  for (u32 mask = 16; mask >= width; mask /= 2) x = Combine::of(x, exchange(x, mask));
  of_thread[threadIdx.x] = x;
  __syncthreads();
  const u32 step = width < 32 ? 32 : width;
  if (threadIdx.x < width) {
    for (u32 i = threadIdx.x + step; i < kBlock; i += step) x = Combine::of(x, of_thread[i]);
  }
  __syncthreads();
  return x;
}

GENERIC T precise(T x) { return x; }
FUNCTION double precise(float x) { return x; }

// Combines the `count` rows of `partials` in a fixed order, as one of `blocks` blocks.
template <class Combine, class T>
FUNCTION void finish(u32 block, u32 blocks, T* result, const T* __restrict__ partials, T identity,
                     i64 count, i64 columns, u32 width) {
  for (i64 first = i64(block) * width; first < columns; first += i64(blocks) * width) {
    const i64 column = first + threadIdx.x % width;
    auto total = precise(identity);
    if (column < columns) {
#pragma unroll 4
      for (i64 row = threadIdx.x / width; row < count; row += kBlock / width) {
        total = Combine::of(total, precise(partials[row * columns + column]));
      }
    }
    total = across_rows<Combine>(total, width);
    if (threadIdx.x < width && column < columns) result[column] = T(total);
  }
}

template <class Combine, class Bits, class T>
FUNCTION void swap_until_combined(T* to, T x) {
  Bits expected = 0;
  while (true) {
    T seen;
    memcpy(&seen, &expected, sizeof seen);
    const T wanted = Combine::of(seen, x);
    Bits desired;
    memcpy(&desired, &wanted, sizeof desired);
    const Bits found = atomicCAS(reinterpret_cast<Bits*>(to), expected, desired);
    if (found == expected) return;
    expected = found;
  }
}

template <class Combine, class T>
FUNCTION void scatter(Combine, T* to, T x) {
  if constexpr (sizeof(T) == 4)
    swap_until_combined<Combine, u32>(to, x);
  else
    swap_until_combined<Combine, u64>(to, x);
}
GENERIC void scatter(combine_add, T* to, T x) {
  atomicAdd(reinterpret_cast<decltype(bits_of(x))*>(to), bits_of(x));
}
FUNCTION void scatter(combine_maximum, i64* to, i64 x) { atomicMax(to, x); }
FUNCTION void scatter(combine_minimum, i64* to, i64 x) { atomicMin(to, x); }

// Batches. core/cuda/batch.cc lays out the table.

// Becomes a parameter of any type.
struct Word {
  u64 bits;

  GENERIC operator T*() const {
    // __cvta_global_to_generic would say the same, but NVRTC 13 can hang on it.
    __builtin_assume(__isGlobal((T*)bits));
    return (T*)bits;
  }
  GENERIC operator T() const {
    // Copied first, or the table would be read a byte at a time.
    const u64 whole = bits;
    T value;
    memcpy(&value, &whole, sizeof value);
    return value;
  }
};

template <class Chunk, class T>
FUNCTION T read_chunks(const T* from) {
  Chunk chunks[sizeof(T) / sizeof(Chunk)];
#pragma unroll
  for (u32 i = 0; i < sizeof(T) / sizeof(Chunk); ++i) chunks[i] = __ldg((const Chunk*)from + i);
  T value;
  memcpy(&value, chunks, sizeof value);
  return value;
}

// Reads memory that the launch never writes, so the load may move ahead of stores. The compiler
// works that out by itself only for a kernel's own parameters.
GENERIC T read_only(const T* from) {
  if constexpr (alignof(T) == 16) return read_chunks<uint4>(from);
  if constexpr (alignof(T) == 8) return read_chunks<u64>(from);
  if constexpr (alignof(T) == 4) return read_chunks<u32>(from);
  if constexpr (alignof(T) == 2) return read_chunks<u16>(from);
  if constexpr (alignof(T) == 1) return read_chunks<u8>(from);
}

// The member that a block works for, and the block's place in that member's own grid.
struct Member {
  u32 variant;
  uint2 block;
  uint2 grid;
  const Word* words;
};

FUNCTION Member find_member(const Word* table, u32 count) {
  u32 low = 0;
  for (; count > 1; count -= count / 2) {
    if (u32(table[low + count / 2].bits) <= blockIdx.x) low += count / 2;
  }
  const u64 entry = table[low].bits;
  const u32 block = blockIdx.x - u32(entry);
  const Word* record = table + (entry >> 32);
  const uint2 grid = {u32(record[1].bits), u32(record[1].bits >> 32)};
  return {u32(record[0].bits), {block % grid.x, block / grid.x}, grid, record + 2};
}
