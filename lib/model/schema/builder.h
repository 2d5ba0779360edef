// What a family describes itself to. Names are the engine's unless they say otherwise.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "model/dialects/dialect.h"
#include "model/schema/schema.h"

namespace checkpoint {

// Where the engine's reader for one family does more than the dialect says.
struct Habits {
  std::optional<DType> cast_to;      // for unquantized weights
  std::optional<Scheme> undeclared;  // a linear layer may be stored so, and is then dequantized
  void (*amend)(Scheme&) = nullptr;  // applied to every scheme
};

// Within the limit. Without a `usual` number, the value must be there.
std::uint64_t read_layer_count(const Json& value, std::uint64_t usual = 0);

class SchemaBuilder {
 public:
  SchemaBuilder(const ModelConfig& config, SchemaOptions options);

  [[nodiscard]] const ModelConfig& config() const { return config_; }
  [[nodiscard]] const SchemaOptions& options() const { return options_; }
  [[nodiscard]] std::string_view dialect_name() const { return dialect_->name(); }
  // They hold for the weights added from now on.
  Habits& habits() { return habits_; }
  // A length made of several of the config's values. Throws limit.exceeded.
  [[nodiscard]] std::uint64_t product(std::initializer_list<std::uint64_t> factors) const;
  // num_hidden_layers, within the limit.
  [[nodiscard]] std::uint64_t layer_count() const;

  // Names that begin with `engine` begin with `source` in the download. The first match counts.
  void map_prefix(std::string engine, std::string source);
  // Likewise for a part anywhere in a name.
  void map_infix(std::string engine, std::string source);
  void also_spelled(std::string usual, std::string other);
  [[nodiscard]] std::string source_name(const std::string& name) const;
  // The scheme that these modules of the download share. Throws if they differ.
  Scheme scheme_of(const std::vector<std::string>& source_modules);
  // What the config says of a module that the engine builds without asking.
  Scheme declared_scheme(const std::string& source_module);

  // Weights added from now on count towards `part`.
  void set_part(Part part) { part_ = part; }
  // Whether those may be absent.
  void set_optional(bool optional) { optional_ = optional; }
  TensorSpec& add(TensorSpec spec);
  // A tensor that is carried as it is stored.
  TensorSpec& copy(const std::string& name, Shape shape, DTypeSet types = kFloats);
  // One that the download keeps under a name that no mapping gives.
  TensorSpec& copy_from(const std::string& name, Input source);
  // Returns the number of this MoE layer among the banks.
  std::uint64_t add_bank_layer(std::string format, std::uint64_t experts);
  void set_table(TableSpec table) { add_side_table(ple_table(std::move(table))); }
  void add_side_table(SideTable table) { schema_.side_tables.push_back(std::move(table)); }
  void require_file(std::string name) { schema_.served_files.push_back(std::move(name)); }
  // Extends the flat vector of this name, which has values for every MoE layer.
  void extend_bank_vector(const std::string& name, Run run);
  // For source tensors that nothing uses: those that begin, or end, with one of `affixes`.
  void drop_prefixed(std::string reason, std::vector<std::string> affixes);
  void drop_suffixed(std::string reason, std::vector<std::string> affixes);
  // As drop_prefixed, for the engine's names in each spelling that the download may have.
  void drop_modules(std::string reason, const std::vector<std::string>& prefixes);

  // `what` completes "unsupported model: ...".
  [[noreturn]] void refuse(std::string_view what) const;

  Schema finish(std::string_view family) &&;

 private:
  const ModelConfig& config_;
  SchemaOptions options_;
  std::unique_ptr<Dialect> dialect_;
  std::vector<std::pair<std::string, std::string>> prefixes_;
  std::vector<std::pair<std::string, std::string>> infixes_;
  Habits habits_;
  Part part_ = Part::kDense;
  bool optional_ = false;
  std::uint64_t experts_ = 0;
  std::vector<TensorSpec> bank_vectors_;
  Schema schema_;
};

}  // namespace checkpoint
