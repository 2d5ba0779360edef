#include "base/dtype.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <bit>
#include <numeric>

#include "base/text.h"

namespace checkpoint {
namespace {

struct TypeFacts {
  std::string_view safetensors;
  std::string_view torch;
  unsigned bits;
};

// Indexed by DType.
constexpr std::array<TypeFacts, 22> kTypes = {{
    {"BF16", "bfloat16", 16},
    {"F16", "float16", 16},
    {"F32", "float32", 32},
    {"F64", "float64", 64},
    {"C64", "complex64", 64},
    {"F8_E4M3", "float8_e4m3fn", 8},
    {"F8_E5M2", "float8_e5m2", 8},
    {"F8_E8M0", "float8_e8m0fnu", 8},
    {"F8_E4M3FNUZ", "float8_e4m3fnuz", 8},
    {"F8_E5M2FNUZ", "float8_e5m2fnuz", 8},
    {"F4", "", 4},
    {"F6_E2M3", "", 6},
    {"F6_E3M2", "", 6},
    {"BOOL", "bool", 8},
    {"U8", "uint8", 8},
    {"I8", "int8", 8},
    {"U16", "uint16", 16},
    {"I16", "int16", 16},
    {"U32", "uint32", 32},
    {"I32", "int32", 32},
    {"U64", "uint64", 64},
    {"I64", "int64", 64},
}};

const TypeFacts& facts(DType type) { return kTypes.at(static_cast<std::size_t>(type)); }

std::optional<DType> find_type(std::string_view TypeFacts::*spelling, std::string_view name) {
  for (std::size_t i = 0; i < kTypes.size() && !name.empty(); ++i) {
    if (kTypes.at(i).*spelling == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace

std::string_view safetensors_name(DType type) { return facts(type).safetensors; }
std::string_view torch_name(DType type) { return facts(type).torch; }
unsigned bit_width(DType type) { return facts(type).bits; }

std::optional<DType> dtype_from_safetensors(std::string_view name) {
  return find_type(&TypeFacts::safetensors, name);
}

std::optional<DType> dtype_from_torch(std::string_view name) {
  return find_type(&TypeFacts::torch, name);
}

DType DTypeSet::first() const { return static_cast<DType>(std::countr_zero(members_)); }

std::string DTypeSet::describe() const {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < kTypes.size(); ++i) {
    if (contains(static_cast<DType>(i))) names.emplace_back(kTypes.at(i).safetensors);
  }
  return joined(names, "/");
}

std::string describe(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::string describe(DType type, const Shape& shape) {
  return fmt::format("{} {}", safetensors_name(type), describe(shape));
}

std::optional<std::uint64_t> checked_byte_count(DType type, const Shape& shape) {
  std::uint64_t bits = bit_width(type);
  for (const std::uint64_t extent : shape) {
    if (__builtin_mul_overflow(bits, extent, &bits)) return std::nullopt;
  }
  if (bits % 8 != 0) return std::nullopt;
  return bits / 8;
}

std::uint64_t element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::uint64_t{1}, std::multiplies());
}

}  // namespace checkpoint
