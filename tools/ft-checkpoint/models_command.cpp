#include "ft-checkpoint/models_command.h"

#include <fmt/format.h>

#include "base/json_writer.h"
#include "base/text.h"
#include "checkpoint/models.h"

namespace checkpoint::cli {

int run_list_models(Console& console) {
  const auto show = [&](std::string_view family, std::string_view inference,
                        std::string_view dialects) {
    console.print_row(fmt::format("{:<14} {:<10} {}", family, inference, dialects));
  };
  show("FAMILY", "INFERENCE", "DIALECTS");
  JsonOut models = JsonOut::array();
  for (const ModelFamily& family : list_models()) {
    show(family.name, family.has_inference ? "yes" : "no", joined(family.dialects));
    models.push_back({{"family", family.name},
                      {"architectures", family.architectures},
                      {"dialects", family.dialects},
                      {"inference", family.has_inference}});
  }
  return console.finish({}, {{"models", models}});
}

}  // namespace checkpoint::cli
