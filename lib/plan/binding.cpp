#include "plan/binding.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

namespace checkpoint {
namespace {

// A piece with its inputs found.
struct Sourced {
  const Piece* piece = nullptr;
  std::vector<const StoredTensor*> tensors;
};

bool is_right(const Input& input, const StoredTensor& tensor) {
  return fits(input, tensor.dtype, *tensor.shape);
}

DType output_type(const TensorSpec& spec, const std::vector<Sourced>& pieces) {
  if (spec.cast_to) return *spec.cast_to;
  std::optional<DType> common;
  for (const Sourced& sourced : pieces) {
    if (sourced.tensors.empty()) continue;
    const DType type = sourced.tensors.front()->dtype;
    if (sourced.piece->transform || !spec.types.contains(type)) return spec.types.first();
    // Parts of unlike types are joined as F32, which holds both exactly.
    common = common.value_or(type) == type ? type : DType::kF32;
  }
  return common.value_or(spec.types.first());
}

Extent::Origin origin_of(const Sourced& sourced, std::uint64_t slice, DType type) {
  if (sourced.tensors.empty()) return Zeros();
  const StoredTensor& first = *sourced.tensors.front();
  TransformPtr transform = sourced.piece->transform;
  if (!transform) {
    // Codes may be relabelled, as I8 to U8, but only numbers are converted.
    if (first.dtype == type || !kFloats.contains(type)) return Copied{first.file, first.offset};
    static const TransformPtr kCast = cast_values();
    transform = kCast;
  }
  Derived derived{std::move(transform), type};
  for (std::size_t i = 0; i < sourced.tensors.size(); ++i) {
    const StoredTensor& tensor = *sourced.tensors[i];
    const bool whole = sourced.piece->inputs[i].needed_whole || element_count(*tensor.shape) == 1;
    const std::uint64_t bytes = tensor.bytes / sourced.piece->slices;
    derived.operands.push_back(
        {tensor.offset + slice * bytes, bytes, tensor.file, tensor.dtype, whole});
  }
  return derived;
}

// How well the download's tensors match a recipe.
struct Match {
  double share = 0;  // of its inputs; one of another type or shape counts half
  std::size_t found = 0;
};

// A recipe that needs nothing loses to any whose tensor is there, even a wrong one.
constexpr Match kFallback = {.share = 0.25};

class Binder {
 public:
  Binder(const Schema& schema, const Catalog& catalog)
      : schema_(schema), catalog_(catalog), claimed_(catalog.tensors().size()) {
    binding_.file_is_needed.resize(catalog.files().size());
  }

  Binding run() && {
    for (const TensorSpec& spec : schema_.tensors) bind(spec);
    for (const SideTable& table : schema_.side_tables) {
      for (const Input& input : table.tensors) binding_.complete &= claim(input, 0) != nullptr;
    }
    for (const StoredTensor& tensor : catalog_.tensors()) {
      if (is_of_ple_table(tensor)) binding_.file_is_needed[tensor.file] = true;
    }
    for (const StoredTensor& tensor : catalog_.tensors()) account_for(tensor);
    for (const StoredTensor& copy : catalog_.copies()) {
      if (copy.indexed || !claimed_[copy.number]) continue;
      const std::string& first = catalog_.file_of(catalog_.tensors()[copy.number]).name;
      binding_.file_is_needed[copy.file] = true;
      note(TensorFault::Kind::kDuplicate, copy,
           fmt::format("in both {} and {}", first, catalog_.file_of(copy).name));
    }
    binding_.complete &= binding_.problems.empty();
    return std::move(binding_);
  }

 private:
  [[nodiscard]] bool is_of_ple_table(const StoredTensor& tensor) const {
    return schema_.ple() != nullptr && is_table_tensor(tensor.name);
  }

  [[nodiscard]] const StoredTensor* find(const Input& input, std::uint64_t repetition) const {
    const StoredTensor* tensor = find_source(schema_, catalog_, name_at(input.name, repetition));
    if (tensor != nullptr || input.other_name.empty()) return tensor;
    return find_source(schema_, catalog_, name_at(input.other_name, repetition));
  }

  [[nodiscard]] Match match(const Recipe& recipe) const {
    double wanted = 0;
    Match match;
    for (const Piece& piece : recipe.front().pieces) {
      for (const Input& input : piece.inputs) {
        ++wanted;
        const StoredTensor* tensor = find(input, 0);
        if (tensor == nullptr) continue;
        ++match.found;
        match.share += tensor->shape == nullptr || is_right(input, *tensor) ? 1 : 0.5;
      }
    }
    return wanted == 0 ? kFallback : Match{match.share / wanted, match.found};
  }

  // On a tie, takes the recipe that the previous tensor of this kind used: a download tends to
  // store all its tensors the same way.
  const Recipe& choose_recipe(const TensorSpec& spec) {
    if (spec.recipes.size() == 1) return spec.recipes.front();
    std::size_t& choice = last_choice_[spec.kind];
    const auto best = std::ranges::max_element(spec.recipes, {}, [&](const Recipe& recipe) {
      const auto [share, found] = match(recipe);
      return std::tuple(share, found, std::cmp_equal(&recipe - spec.recipes.data(), choice));
    });
    choice = static_cast<std::size_t>(best - spec.recipes.begin());
    return *best;
  }

  void note(TensorFault::Kind kind, const StoredTensor& tensor, std::string detail,
            std::optional<Encoding> declared = std::nullopt) {
    binding_.problems.push_back({kind, std::string(tensor.name), catalog_.file_of(tensor).name,
                                 std::move(detail), declared});
  }

  [[nodiscard]] std::string explain_absence(const StoredTensor& tensor) const {
    std::string text =
        fmt::format("the index puts it in {}, which lacks it", catalog_.file_of(tensor).name);
    const auto copy = std::ranges::find(catalog_.copies(), tensor.number, &StoredTensor::number);
    if (copy != catalog_.copies().end()) {
      text += fmt::format("; {} has it, so the index may be stale", catalog_.file_of(*copy).name);
    }
    return text;
  }

  // Null, with the reason recorded, unless the tensor is there and right.
  const StoredTensor* claim(const Input& input, std::uint64_t repetition) {
    const StoredTensor* tensor = find(input, repetition);
    if (tensor == nullptr) {
      if (catalog_.may_hide_tensors()) return nullptr;
      binding_.problems.push_back({TensorFault::Kind::kMissing, name_at(input.name, repetition), "",
                                   "expected " + describe(input.shape), input.declared});
      return nullptr;
    }
    const bool first_use = !claimed_[tensor->number];
    claimed_[tensor->number] = true;
    binding_.file_is_needed[tensor->file] = true;
    const bool readable = catalog_.is_readable(*tensor);
    if (readable && is_right(input, *tensor)) {
      if (first_use) ++binding_.used;
      return tensor;
    }
    if (!first_use && !readable) return nullptr;
    if (catalog_.file_of(*tensor).fault) {
      binding_.lost[tensor->file].count(*tensor);
    } else if (!readable) {
      note(TensorFault::Kind::kMissing, *tensor, explain_absence(*tensor), input.declared);
    } else {
      note(input.types.contains(tensor->dtype) ? TensorFault::Kind::kShape
                                               : TensorFault::Kind::kType,
           *tensor,
           fmt::format("expected {} {}, found {}", input.types.describe(), describe(input.shape),
                       describe(tensor->dtype, *tensor->shape)),
           input.declared);
    }
    return nullptr;
  }

  // False if any input is at fault. Goes on regardless, so that all faults are known at once.
  bool claim_all(const Recipe& recipe, std::vector<Sourced>& pieces) {
    bool whole = true;
    for (const Run& run : recipe) {
      for (std::uint64_t i = 0; i < run.repeat * run.pieces.size(); ++i) {
        Sourced& sourced = pieces.emplace_back(Sourced{&run.pieces[i % run.pieces.size()]});
        for (const Input& input : sourced.piece->inputs) {
          whole &= sourced.tensors.emplace_back(claim(input, i / run.pieces.size())) != nullptr;
        }
      }
    }
    return whole;
  }

  void bind(const TensorSpec& spec) {
    const Recipe& recipe = choose_recipe(spec);
    if (spec.optional && match(recipe).found == 0) return;
    std::vector<Sourced> pieces;
    if (!claim_all(recipe, pieces)) {
      binding_.complete = false;
      return;
    }
    const DType type = output_type(spec, pieces);
    auto content = std::make_shared<Content>();
    content->extents.reserve(pieces.size());
    for (const Sourced& sourced : pieces) {
      const Piece& piece = *sourced.piece;
      for (std::uint64_t slice = 0; slice < piece.slices; ++slice) {
        content->append(piece.elements / piece.slices * byte_width(type),
                        origin_of(sourced, slice, type));
      }
    }
    binding_.tensors.push_back({{spec.name, type, spec.shape, std::move(content)}, &spec});
  }

  void account_for(const StoredTensor& tensor) {
    if (claimed_[tensor.number] || is_of_ple_table(tensor)) return;
    const auto rule = std::ranges::find_if(
        schema_.drops, [&](const DropRule& drop) { return drop.takes(tensor.name); });
    if (rule != schema_.drops.end()) {
      binding_.dropped[rule->reason].count(tensor);
    } else if (catalog_.has_index() && !tensor.indexed) {
      binding_.dropped["not in the index"].count(tensor);
    } else if (!catalog_.has_index() && !binding_.file_is_needed[tensor.file] &&
               binding_.used > 0) {
      binding_.dropped["in a file that holds nothing of the model"].count(tensor);
    } else if (catalog_.is_readable(tensor)) {
      note(TensorFault::Kind::kUnexpected, tensor,
           "found " + describe(tensor.dtype, *tensor.shape));
    }
  }

  const Schema& schema_;
  const Catalog& catalog_;
  std::vector<bool> claimed_;
  std::map<TensorKind, std::size_t> last_choice_;
  Binding binding_;
};

}  // namespace

void Tally::count(const StoredTensor& tensor) {
  if (tensors++ == 0) first = tensor.name;
  bytes += tensor.bytes;
}

Binding bind_tensors(const Schema& schema, const Catalog& catalog) {
  return Binder(schema, catalog).run();
}

const StoredTensor* find_source(const Schema& schema, const Catalog& catalog,
                                const std::string& name) {
  const StoredTensor* tensor = catalog.find(name);
  for (const auto& [usual, other] : schema.respellings) {
    if (tensor != nullptr) break;
    if (name.starts_with(usual)) tensor = catalog.find(other + name.substr(usual.size()));
  }
  return tensor;
}

}  // namespace checkpoint
