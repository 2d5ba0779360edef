#include "inputs/model_folder.h"

namespace checkpoint {

const Census* ModelFolder::ple() const {
  for (const Census& census : tables) {
    if (census.table.ple) return &census;
  }
  return nullptr;
}

void ModelFolder::read_model(const SchemaOptions& options) {
  config_fault = input_fault(
      [&] { schema = make_schema(config.emplace(read_config(*fs, folder())), options); });
}

}  // namespace checkpoint
