#include "ops/verify/content_id.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/limits.h"
#include "base/sha.h"
#include "base/text.h"
#include "formats/ftw/placement.h"
#include "inputs/directory/older_forms.h"

namespace checkpoint {
namespace {

constexpr std::string_view kIdPrefix = "ftw1-";
constexpr std::uint64_t kIdChunkBytes = 1 << 20;

// This repeats names from other lists on purpose: those may grow, and this one may not.
bool is_in_content_id(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>({"added_tokens.json",
                                                           "chat_template.jinja",
                                                           "chat_template.json",
                                                           "config.json",
                                                           "encoding/encoding.py",
                                                           "encoding/encoding_dsv4.py",
                                                           "generation_config.json",
                                                           "hf_quant_config.json",
                                                           "inference/config.json",
                                                           "merges.txt",
                                                           "model_args.json",
                                                           "preprocessor_config.json",
                                                           "processor_config.json",
                                                           "special_tokens_map.json",
                                                           "tekken.json",
                                                           "tiktoken.model",
                                                           "tokenizer.json",
                                                           "tokenizer.model",
                                                           "tokenizer_config.json",
                                                           "vocab.json"});
  return std::ranges::count(kNames, name) > 0 ||
         (name.starts_with("additional_chat_templates/") && name.ends_with(".jinja"));
}

bool is_in_side_table(std::string_view tensor) {
  return is_table_tensor(tensor) || tensor.find(".engram.embed.") != std::string_view::npos;
}

std::string describe_for_id(DType type, const Shape& shape) {
  return fmt::format("{} [{}]", torch_name(type), fmt::join(shape, ","));
}

}  // namespace

std::string Contents::id() const {
  Sha hash;
  for (const auto& [kind, lines] :
       {std::pair("tensor", &tensors), std::pair("table", &tables), std::pair("file", &files)}) {
    for (const auto& [name, rest] : *lines)
      hash.add(bytes_of(fmt::format("{} {}:{} {}\n", kind, name.size(), name, rest)));
  }
  return std::string(kIdPrefix) + hash.finish();
}

std::string parse_content_id(std::string_view typed) {
  std::string id = lowercase(typed);
  std::erase_if(id, [](char c) { return c == ' ' || c == '\r' || c == '\n' || c == '\t'; });
  if (id.starts_with(kIdPrefix) && is_hex(std::string_view(id).substr(kIdPrefix.size()), 64))
    return id;
  fail(code::kUsageInvalid,
       {.message = fmt::format("--expect-id: {} is no content id", typed),
        .fix = fmt::format("give all that --id prints: {} and 64 hexadecimal digits", kIdPrefix)});
}

ContentHasher::ContentHasher(const Directory& directory)
    : directory_(directory), map_(*directory.fs, directory.folder()) {
  if (!directory.index || !check_placement(*directory.index).is_sound()) {
    obstacle_ = "there is no sound index to go by";
    return;
  }
  map_tensors();
}

void ContentHasher::map_tensors() {
  const FtwIndex& index = *directory_.index;
  const std::optional<Schema>& schema = directory_.schema;
  entries_ = split_flat_banks(index.tensors, schema ? schema->bank_formats.size() : 0);
  if (!schema && split_flat_banks(index.tensors, 1) != index.tensors)
    obstacle_ = "its banks are in the older form, and no usable config tells their layers";
  for (const FtwTensor& entry : entries_) {
    map_.add(index, entry);
    tensors_.push_back({entry.name, describe_for_id(entry.dtype, entry.shape)});
  }
  const Catalog& catalog = directory_.catalog;
  for (const StoredTensor& tensor : catalog.tensors()) {
    if (!is_in_side_table(tensor.name) || !catalog.is_readable(tensor)) continue;
    map_.add(catalog, tensor);
    tensors_.push_back(
        {lookup_key(tensor.name), describe_for_id(tensor.dtype, *tensor.shape), /*is_table=*/true});
  }
  if (!std::ranges::all_of(directory_.tables, &Census::is_complete))
    obstacle_ = "a side table is not whole";
  for (std::size_t i = 0; i < tensors_.size(); ++i)
    tensors_[i].chunk_hashes.resize(divide_up(map_.tensors()[i].bytes, kIdChunkBytes));
}

void ContentHasher::add_to_tensor(std::size_t tensor, std::uint64_t offset, Bytes bytes) {
  while (!bytes.empty()) {
    const std::uint64_t number = offset / kIdChunkBytes;
    const std::uint64_t start = number * kIdChunkBytes;
    const std::uint64_t size = std::min(kIdChunkBytes, map_.tensors()[tensor].bytes - start);
    const Bytes piece = bytes.first(std::min(bytes.size(), start + size - offset));
    std::vector<std::byte> joined_chunk;
    if (piece.size() < size) {
      const std::scoped_lock lock(mutex_);
      const auto chunk = partial_.try_emplace({tensor, number}).first;
      chunk->second.bytes.resize(size);
      std::ranges::copy(piece, std::span(chunk->second.bytes).subspan(offset - start).begin());
      chunk->second.filled += piece.size();
      if (chunk->second.filled == size)
        joined_chunk = std::move(partial_.extract(chunk).mapped().bytes);
    }
    if (const Bytes whole = piece.size() == size ? piece : Bytes(joined_chunk); !whole.empty())
      tensors_[tensor].chunk_hashes[number] = Sha().add(whole).finish();
    offset += piece.size();
    bytes = bytes.subspan(piece.size());
  }
}

void ContentHasher::add(const std::string& file, std::uint64_t offset, Bytes block) {
  if (!obstacle_.empty()) return;
  map_.for_each_part(file, offset, offset + block.size(),
                     [&](const TensorPart& part, std::uint64_t from, std::uint64_t to) {
                       add_to_tensor(part.tensor, part.tensor_offset + from - part.file_offset,
                                     block.subspan(from - offset, to - from));
                     });
}

std::optional<Contents> ContentHasher::finish() const {
  if (!obstacle_.empty()) return std::nullopt;
  Contents contents;
  for (const HashedTensor& tensor : tensors_) {
    Sha hash;
    for (const std::string& chunk : tensor.chunk_hashes) {
      if (chunk.empty()) return std::nullopt;
      hash.add(bytes_of(chunk));
    }
    (tensor.is_table ? contents.tables : contents.tensors)[tensor.name] =
        tensor.description + " " + hash.finish();
  }
  for (const ListedFile& file : directory_.listing.files) {
    if (!file.info.is_file() || !is_in_content_id(file.name)) continue;
    const std::string text =
        read_file(*directory_.fs, directory_.folder() / file.name, limit::kIndexBytes);
    contents.files[file.name] = Sha().add(bytes_of(without_byte_order_mark(text))).finish();
  }
  return contents;
}

}  // namespace checkpoint
