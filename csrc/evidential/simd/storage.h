// Conversions between stored elements and Real.
#pragma once

#include "evidential/evidential.h"
#include "evidential/simd/vector.h"

namespace viewfuse::evidential {
namespace {

struct Native {
  using Element = Real;
  static VIEWFUSE_INLINE Vec decode(Vec x) { return x; }
  static VIEWFUSE_INLINE Vec encode(Vec x) { return x; }
};

#if VIEWFUSE_BITS == 32
using Halves = Lanes<uint16_t>;

// Drops the low `kDropped` bits, rounding to the nearest and ties to even.
template <int kDropped>
VIEWFUSE_INLINE Bits round_off(Bits bits) {
  return (bits + ((Word{1} << (kDropped - 1)) - 1) + ((bits >> kDropped) & 1)) >> kDropped;
}

struct Bfloat16 {
  using Element = uint16_t;
  static VIEWFUSE_INLINE Vec decode(Halves x) {
    return Vec(__builtin_convertvector(x, Bits) << 16);
  }
  static VIEWFUSE_INLINE Halves encode(Vec x) {
    return __builtin_convertvector(x == x ? round_off<16>(Bits(x)) : Bits{} + 0x7fc0, Halves);
  }
};

// Subnormal halves are multiples of 2^-24, as are the floats in [0.5, 1): adding 0.5 converts.
struct Float16 {
  using Element = uint16_t;
  static constexpr Word kRebias = (127 - 15) << 23;

  static VIEWFUSE_INLINE Vec decode(Halves x) {
    const Bits bits = __builtin_convertvector(x, Bits), size = bits & 0x7fff;
    const Bits normal = (size << 13) + kRebias;
    const Bits subnormal = Bits(Vec(size | Bits(splat(kHalf))) - kHalf);
    const Bits wide = size < 0x400 ? subnormal : size < 0x7c00 ? normal : normal + kRebias;
    return Vec(wide | (bits & 0x8000) << 16);
  }

  static VIEWFUSE_INLINE Halves encode(Vec x) {
    const Vec size = min(abs(x), splat(65536));  // which rounds to infinity
    const Bits subnormal = Bits(size + kHalf) - Bits(splat(kHalf));
    const Bits narrow = size < Real(0x1p-14) ? subnormal : round_off<13>(Bits(size) - kRebias);
    return __builtin_convertvector(x == x ? narrow | (Bits(x) >> 16 & 0x8000) : Bits{} + 0x7e00,
                                   Halves);
  }
};
#endif

template <class Codec>
VIEWFUSE_INLINE Vec load_lanes(const typename Codec::Element* from) {
  Lanes<typename Codec::Element> stored;
  std::memcpy(&stored, from, sizeof stored);
  return Codec::decode(stored);
}

template <class Codec>
VIEWFUSE_INLINE void store_lanes(typename Codec::Element* to, Vec x) {
  const Lanes<typename Codec::Element> stored = Codec::encode(x);
  std::memcpy(to, &stored, sizeof stored);
}

template <class Action>
VIEWFUSE_INLINE void with_codec([[maybe_unused]] Storage storage, Action action) {
#if VIEWFUSE_BITS == 32
  if (storage == Storage::kFloat16) return action(Float16{});
  if (storage == Storage::kBfloat16) return action(Bfloat16{});
#endif
  action(Native{});
}

}  // namespace
}  // namespace viewfuse::evidential
