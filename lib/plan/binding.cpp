#include "plan/binding.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "plan/draft.h"

namespace checkpoint {
namespace {

// A piece of a recipe, with the source tensor that was found for each of its inputs.
struct BoundPiece {
  const Piece* piece = nullptr;
  std::vector<const StoredTensor*> tensors;
};

bool matches_input(const Input& input, const StoredTensor& tensor) {
  return fits(input, tensor.dtype, *tensor.shape);
}

DType output_type(const TensorSpec& spec, const std::vector<BoundPiece>& pieces) {
  if (spec.cast_to) return *spec.cast_to;
  std::optional<DType> common;
  for (const BoundPiece& bound : pieces) {
    if (bound.tensors.empty()) continue;
    const DType type = bound.tensors.front()->dtype;
    if (bound.piece->transform || !spec.types.contains(type)) return spec.types.first();
    // Pieces of different float types are joined as F32, which represents all of them exactly.
    common = common.value_or(type) == type ? type : DType::kF32;
  }
  return common.value_or(spec.types.first());
}

Extent::Origin origin_of(const BoundPiece& bound, std::uint64_t slice, DType type) {
  if (bound.tensors.empty()) return Zeros();
  const StoredTensor& first = *bound.tensors.front();
  TransformPtr transform = bound.piece->transform;
  if (!transform) {
    // Only float types are converted. Quantized codes are copied bit for bit, even if their type
    // changes, as from I8 to U8.
    const bool to_exponents = type == DType::kE8M0 && kFloats.contains(first.dtype);
    if (first.dtype == type || (!kFloats.contains(type) && !to_exponents))
      return Copied{first.file, first.offset};
    static const TransformPtr kCast = cast_values();
    static const TransformPtr kExponents = exponents_of_powers();
    transform = to_exponents ? kExponents : kCast;
  }
  Derived derived{std::move(transform), type};
  for (std::size_t i = 0; i < bound.tensors.size(); ++i) {
    const StoredTensor& tensor = *bound.tensors[i];
    const bool whole = bound.piece->inputs[i].needed_whole || element_count(*tensor.shape) == 1;
    const std::uint64_t bytes = tensor.bytes / bound.piece->slices;
    derived.operands.push_back(
        {tensor.offset + slice * bytes, bytes, tensor.file, tensor.dtype, whole});
  }
  return derived;
}

// How well the download's tensors match a recipe.
struct Match {
  // The fraction of the recipe's inputs that exist. One with the wrong type or shape counts half.
  double share = 0;
  std::size_t found = 0;
};

// The score of a recipe without inputs. It is low enough to lose to a recipe whose inputs exist,
// even with the wrong type or shape.
constexpr Match kFallback = {.share = 0.25};

class Binder {
 public:
  Binder(const Schema& schema, const Catalog& catalog, bool may_lack_tower)
      : schema_(schema),
        catalog_(catalog),
        claimed_(catalog.tensors().size()),
        keeps_draft_(schema.keeps_draft && find_draft(catalog).is_whole()) {
    if (!catalog.may_hide_tensors()) {
      find_head_for_embedding();
      binding_.lacks_tower = may_lack_tower && has_no_part_of_tower();
    }
    if (binding_.lacks_tower)
      binding_.rules.insert("there is no vision tower, so only the text model is converted");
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
    for (const StoredTensor& tensor : catalog_.tensors()) classify_unclaimed(tensor);
    for (const StoredTensor& copy : catalog_.copies()) {
      if (copy.indexed || !claimed_[copy.number]) continue;
      const std::string& first = catalog_.file_of(catalog_.tensors()[copy.number]).name;
      binding_.file_is_needed[copy.file] = true;
      add_problem(TensorFault::Kind::kDuplicate, copy,
                  fmt::format("in both {} and {}", first, catalog_.file_of(copy).name));
    }
    binding_.complete &= binding_.problems.empty();
    binding_.is_used = std::move(claimed_);
    return std::move(binding_);
  }

 private:
  [[nodiscard]] bool is_of_ple_table(const StoredTensor& tensor) const {
    return schema_.ple() != nullptr && is_table_tensor(tensor.name);
  }

  // safetensors stores a tied pair once, and a saver may keep either name.
  void find_head_for_embedding() {
    const std::optional<TiedHead>& tie = schema_.tied_head;
    if (!tie || find_source(schema_, catalog_, tie->source_embedding) != nullptr) return;
    embedding_as_head_ = find_source(schema_, catalog_, tie->source_head);
    if (embedding_as_head_ != nullptr)
      binding_.rules.insert("the embedding is read from the head that it is tied to");
  }

  [[nodiscard]] bool has_no_part_of_tower() const {
    bool needs_tower = false;
    for (const TensorSpec& spec : schema_.tensors) {
      if (spec.part != Part::kVision) continue;
      needs_tower |= !spec.optional;
      if (std::ranges::any_of(spec.recipes,
                              [&](const Recipe& recipe) { return match(recipe).found > 0; }))
        return false;
    }
    return needs_tower && !catalog_.tensors().empty();
  }

  void note_respelling(const Input& input, std::uint64_t repetition, const StoredTensor& tensor) {
    const std::string_view usual = std::string_view(input.name).substr(0, input.name.find('{'));
    if (tensor.name.starts_with(usual) || &tensor == embedding_as_head_) return;
    const std::string name = name_at(input.name, repetition);
    for (const auto& [prefix, other] : schema_.respellings) {
      if (!name.starts_with(prefix) || other + name.substr(prefix.size()) != tensor.name) continue;
      binding_.rules.insert(other.empty() ? fmt::format("names lack the usual \"{}\"", prefix)
                            : prefix.empty()
                                ? fmt::format("names have an extra \"{}\"", other)
                                : fmt::format("names begin with \"{}\" for \"{}\"", other, prefix));
      return;
    }
  }

  [[nodiscard]] const StoredTensor* find(const Input& input, std::uint64_t repetition) const {
    if (embedding_as_head_ != nullptr && input.name == schema_.tied_head->source_embedding)
      return embedding_as_head_;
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
        match.share += tensor->shape == nullptr || matches_input(input, *tensor) ? 1 : 0.5;
      }
    }
    return wanted == 0 ? kFallback : Match{match.share / wanted, match.found};
  }

  // On a tie, takes the recipe number last chosen for the same TensorKind (weight or bank): a
  // download tends to store all its tensors the same way.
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

  void add_problem(TensorFault::Kind kind, const StoredTensor& tensor, std::string detail,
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

  // Marks the input's source tensor as used and returns it. If the tensor is missing, unreadable or
  // of the wrong type or shape, records why and returns null.
  const StoredTensor* claim(const Input& input, std::uint64_t repetition) {
    const StoredTensor* tensor = find(input, repetition);
    if (tensor == nullptr) {
      if (catalog_.may_hide_tensors()) return nullptr;
      binding_.problems.push_back({TensorFault::Kind::kMissing, name_at(input.name, repetition), "",
                                   "expected " + describe(input.shape), input.declared});
      return nullptr;
    }
    note_respelling(input, repetition, *tensor);
    const bool first_use = !claimed_[tensor->number];
    claimed_[tensor->number] = true;
    binding_.file_is_needed[tensor->file] = true;
    const bool readable = catalog_.is_readable(*tensor);
    if (readable && matches_input(input, *tensor)) {
      if (first_use) ++binding_.used;
      return tensor;
    }
    if (catalog_.file_of(*tensor).fault) faulty_files_.insert(tensor->file);
    if (!first_use && !readable) return nullptr;
    if (catalog_.file_of(*tensor).fault) {
      binding_.lost[tensor->file].count(*tensor);
    } else if (!readable) {
      add_problem(TensorFault::Kind::kMissing, *tensor, explain_absence(*tensor), input.declared);
    } else {
      add_problem(input.types.contains(tensor->dtype) ? TensorFault::Kind::kShape
                                                      : TensorFault::Kind::kType,
                  *tensor,
                  fmt::format("expected {} {}, found {}", input.types.describe(),
                              describe(input.shape), describe(tensor->dtype, *tensor->shape)),
                  input.declared);
      binding_.problems.back().is_flattened =
          input.fit == Fit::kExact && input.shape.size() > 1 && tensor->shape->size() == 1;
    }
    return nullptr;
  }

  // Claims every input of the recipe, and returns false if any claim fails. It continues after a
  // failure, so that one run reports all faults.
  bool claim_all(const Recipe& recipe, std::vector<BoundPiece>& pieces) {
    bool all_found = true;
    for (const RepeatedPieces& run : recipe) {
      for (std::uint64_t i = 0; i < run.repeat * run.pieces.size(); ++i) {
        BoundPiece& bound = pieces.emplace_back(BoundPiece{&run.pieces[i % run.pieces.size()]});
        for (const Input& input : bound.piece->inputs) {
          all_found &= bound.tensors.emplace_back(claim(input, i / run.pieces.size())) != nullptr;
        }
      }
    }
    return all_found;
  }

  void bind(const TensorSpec& spec) {
    if (spec.part == Part::kVision && binding_.lacks_tower) {
      binding_.blocked_by[spec.name];
      return;
    }
    if (embedding_as_head_ != nullptr && spec.name == schema_.tied_head->head) return;
    const Recipe& recipe = choose_recipe(spec);
    if (spec.optional && match(recipe).found == 0) return;
    std::vector<BoundPiece> pieces;
    if (!claim_all(recipe, pieces)) {
      binding_.complete = false;
      binding_.blocked_by[spec.name] = std::exchange(faulty_files_, {});
      return;
    }
    const DType type = output_type(spec, pieces);
    auto content = std::make_shared<Content>();
    content->extents.reserve(pieces.size());
    for (const BoundPiece& bound : pieces) {
      const Piece& piece = *bound.piece;
      for (std::uint64_t slice = 0; slice < piece.slices; ++slice) {
        content->append(piece.elements / piece.slices * byte_width(type),
                        origin_of(bound, slice, type));
      }
    }
    binding_.tensors.push_back({{spec.name, type, spec.shape, std::move(content)}, &spec});
  }

  // Records a tensor that no recipe claimed as either dropped or unexpected.
  void classify_unclaimed(const StoredTensor& tensor) {
    if (claimed_[tensor.number] || is_of_ple_table(tensor)) return;
    if (keeps_draft_ && is_draft_tensor(tensor.name)) return;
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
      add_problem(TensorFault::Kind::kUnexpected, tensor,
                  "found " + describe(tensor.dtype, *tensor.shape));
    }
  }

  const Schema& schema_;
  const Catalog& catalog_;
  std::vector<bool> claimed_;
  bool keeps_draft_;
  const StoredTensor* embedding_as_head_ = nullptr;
  std::map<TensorKind, std::size_t> last_choice_;
  std::set<FileId> faulty_files_;  // met while binding the current tensor
  Binding binding_;
};

}  // namespace

void Tally::count(const StoredTensor& tensor) {
  if (tensors++ == 0) first = tensor.name;
  bytes += tensor.bytes;
}

Binding bind_tensors(const Schema& schema, const Catalog& catalog) {
  Binding binding = Binder(schema, catalog, /*may_lack_tower=*/true).run();
  // Tensors that fit nowhere may be the tower under other names.
  if (binding.lacks_tower &&
      std::ranges::count(binding.problems, TensorFault::Kind::kUnexpected, &TensorFault::kind) > 0)
    return Binder(schema, catalog, /*may_lack_tower=*/false).run();
  return binding;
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
