// Turns an Architecture, or single blocks of one, into the schema's tensors.
#pragma once

#include "model/architecture.h"
#include "model/schema/builder.h"

namespace checkpoint {

// Adds every tensor of the architecture, in the order that they have in the FTW index, and makes it
// the schema's own. The builder must already know the download's names (map_prefix and the like).
void add_architecture(SchemaBuilder& builder, Architecture architecture);

// Single blocks, for the families that describe only a schema.
void add_tensors(SchemaBuilder& builder, const RmsNorm& norm);
void add_tensors(SchemaBuilder& builder, const Attention& attention);
void add_tensors(SchemaBuilder& builder, const GatedMlp& mlp);
void add_tensors(SchemaBuilder& builder, const OutputHead& head);
void add_embedding(SchemaBuilder& builder, const Linear& embedding);

}  // namespace checkpoint
