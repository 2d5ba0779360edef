// Written by fixtures/engine/config_classes.py. config_class.cpp explains the notation.
constexpr std::string_view kDeclaredKeys = R"(
*: 'multi_label_classification'|'regression'|'single_label_classification'|null= problem_type
  [str]|null= architectures bool= is_encoder_decoder bool|null= output_hidden_states return_dict
  dict|null= id2label label2id int= chunk_size_feed_forward null|str= transformers_version dtype
llama: [int]|int|null= eos_token_id bool= use_cache tie_word_embeddings attention_bias mlp_bias
  dict|null= rope_parameters float= initializer_range rms_norm_eps float|int|null= attention_dropout
  int= vocab_size hidden_size intermediate_size num_hidden_layers num_attention_heads
  max_position_embeddings int|null= num_key_value_heads pad_token_id bos_token_id pretraining_tp
  head_dim str= hidden_act
mistral: [int]|int|null= eos_token_id bool= use_cache tie_word_embeddings dict|null= rope_parameters
  float= initializer_range rms_norm_eps float|int= attention_dropout int= vocab_size hidden_size
  intermediate_size num_hidden_layers num_attention_heads num_key_value_heads
  max_position_embeddings int|null= head_dim pad_token_id bos_token_id sliding_window str=
  hidden_act
ministral: [int]|int|null= eos_token_id [str]|null= layer_types bool= use_cache tie_word_embeddings
  dict|null= rope_parameters float= initializer_range rms_norm_eps float|int= attention_dropout int=
  vocab_size hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads
  max_position_embeddings int|null= head_dim pad_token_id bos_token_id sliding_window str=
  hidden_act
qwen2: [int]|int|null= eos_token_id [str]|null= layer_types bool= use_cache tie_word_embeddings
  use_sliding_window dict|null= rope_parameters float= initializer_range rms_norm_eps float|int=
  attention_dropout int= vocab_size hidden_size intermediate_size num_hidden_layers
  num_attention_heads max_position_embeddings max_window_layers int|null= num_key_value_heads
  sliding_window pad_token_id bos_token_id str= hidden_act
qwen3: [int]|int|null= eos_token_id [str]|null= layer_types bool= use_cache tie_word_embeddings
  attention_bias use_sliding_window dict|null= rope_parameters float= initializer_range rms_norm_eps
  float|int= attention_dropout int= vocab_size hidden_size intermediate_size num_hidden_layers
  num_attention_heads head_dim max_position_embeddings max_window_layers int|null=
  num_key_value_heads sliding_window pad_token_id bos_token_id str= hidden_act
qwen3_moe: [int]|int|null= eos_token_id [int]|null= mlp_only_layers bool= use_cache
  tie_word_embeddings attention_bias use_sliding_window norm_topk_prob output_router_logits
  dict|null= rope_parameters float= initializer_range rms_norm_eps router_aux_loss_coef float|int=
  attention_dropout int= vocab_size hidden_size intermediate_size num_hidden_layers
  num_attention_heads num_key_value_heads max_position_embeddings decoder_sparse_step
  moe_intermediate_size num_experts_per_tok num_experts int|null= sliding_window pad_token_id
  bos_token_id str= hidden_act
qwen3_vl: @qwen3_vl_text= text_config @qwen3_vl_vision= vision_config bool= tie_word_embeddings int=
  image_token_id video_token_id vision_start_token_id vision_end_token_id
qwen3_vl_vision: [int]= deepstack_visual_indexes [int]|int= patch_size temporal_patch_size
  dict|null= rope_parameters float= initializer_range int= depth hidden_size intermediate_size
  num_heads in_channels spatial_merge_size out_hidden_size num_position_embeddings str= hidden_act
qwen3_vl_text: bool= use_cache attention_bias dict|null= rope_parameters float= initializer_range
  rms_norm_eps float|int= attention_dropout int= vocab_size hidden_size intermediate_size
  num_hidden_layers num_attention_heads head_dim max_position_embeddings int|null=
  num_key_value_heads pad_token_id str= hidden_act
qwen3_vl_moe: @qwen3_vl_moe_text= text_config @qwen3_vl_moe_vision= vision_config bool=
  tie_word_embeddings int= image_token_id video_token_id vision_start_token_id vision_end_token_id
qwen3_vl_moe_vision: [int]= deepstack_visual_indexes [int]|int= patch_size temporal_patch_size
  dict|null= rope_parameters float= initializer_range int= depth hidden_size intermediate_size
  num_heads in_channels spatial_merge_size out_hidden_size num_position_embeddings str= hidden_act
qwen3_vl_moe_text: [int]|int|null= eos_token_id [int]|null= mlp_only_layers bool= use_cache
  tie_word_embeddings attention_bias output_router_logits dict|null= rope_parameters float=
  initializer_range rms_norm_eps router_aux_loss_coef float|int= attention_dropout int= vocab_size
  hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads
  max_position_embeddings decoder_sparse_step moe_intermediate_size num_experts_per_tok num_experts
  int|null= pad_token_id bos_token_id head_dim str= hidden_act
qwen3_5: @qwen3_5_text= text_config @qwen3_5_vision= vision_config bool= tie_word_embeddings int=
  image_token_id video_token_id vision_start_token_id vision_end_token_id
qwen3_5_vision: [int]|int= patch_size temporal_patch_size dict|null= rope_parameters float=
  initializer_range int= depth hidden_size intermediate_size num_heads in_channels
  spatial_merge_size out_hidden_size num_position_embeddings str= hidden_act
qwen3_5_text: [int]|int|null= eos_token_id [str]|null= layer_types bool= use_cache
  tie_word_embeddings attention_bias dict|null= rope_parameters float= initializer_range
  rms_norm_eps float|int= attention_dropout int= vocab_size hidden_size intermediate_size
  num_hidden_layers num_attention_heads num_key_value_heads max_position_embeddings head_dim
  linear_conv_kernel_dim linear_key_head_dim linear_value_head_dim linear_num_key_heads
  linear_num_value_heads int|null= pad_token_id bos_token_id str= hidden_act
qwen3_5_moe: @qwen3_5_moe_text= text_config @qwen3_5_moe_vision= vision_config bool=
  tie_word_embeddings int= image_token_id video_token_id vision_start_token_id vision_end_token_id
qwen3_5_moe_vision: [int]|int= patch_size temporal_patch_size dict|null= rope_parameters float=
  initializer_range int= depth hidden_size intermediate_size num_heads in_channels
  spatial_merge_size out_hidden_size num_position_embeddings str= hidden_act
qwen3_5_moe_text: [int]|int|null= eos_token_id [str]|null= layer_types bool= use_cache
  tie_word_embeddings attention_bias output_router_logits dict|null= rope_parameters float=
  initializer_range rms_norm_eps router_aux_loss_coef float|int= attention_dropout int= vocab_size
  hidden_size num_hidden_layers num_attention_heads num_key_value_heads max_position_embeddings
  head_dim linear_conv_kernel_dim linear_key_head_dim linear_value_head_dim linear_num_key_heads
  linear_num_value_heads moe_intermediate_size shared_expert_intermediate_size num_experts_per_tok
  num_experts int|null= pad_token_id bos_token_id str= hidden_act
qwen4_exp: @qwen4_exp_text= text_config @qwen4_exp_vision= vision_config bool= tie_word_embeddings
  int= image_token_id video_token_id vision_start_token_id vision_end_token_id
qwen4_exp_vision: [int]|int= patch_size temporal_patch_size dict|null= rope_parameters float=
  initializer_range int= depth hidden_size intermediate_size num_heads in_channels
  spatial_merge_size out_hidden_size num_position_embeddings str= hidden_act
qwen4_exp_text: [int]|int|null= eos_token_id [int]|null= ple_layer_ids [str]|null= layer_types bool=
  use_cache tie_word_embeddings attention_bias output_router_logits norm_topk_prob dict|null=
  rope_parameters float= initializer_range rms_norm_eps router_aux_loss_coef float|int=
  attention_dropout int= vocab_size hidden_size num_hidden_layers num_attention_heads
  num_key_value_heads max_position_embeddings head_dim linear_conv_kernel_dim linear_key_head_dim
  linear_value_head_dim linear_num_key_heads linear_num_value_heads moe_intermediate_size
  shared_expert_intermediate_size num_experts_per_tok num_experts hc_count hc_lowrank
  ple_conv_kernel_size ngram_size heads_per_ngram ngram_vocab_size_base
  make_ngram_vocab_size_divisible_by seed split_ngram_parts int|null= pad_token_id bos_token_id
  ple_embed_dim indexer_n_heads indexer_kv_heads indexer_head_dim indexer_budget
  indexer_compress_ratio null|str= output_gate_type str= hidden_act
gemma4: @gemma4_audio= audio_config @gemma4_text= text_config @gemma4_vision= vision_config bool=
  tie_word_embeddings float|null= initializer_range int|null= boi_token_id eoi_token_id
  image_token_id video_token_id boa_token_id eoa_token_index audio_token_id
gemma4_text: 'all'|'vision'|null= use_bidirectional_attention [int]|int|null= eos_token_id
  [str]|null= layer_types bool= use_cache tie_word_embeddings attention_bias attention_k_eq_v
  enable_moe_block use_double_wide_mlp dict|null= rope_parameters float= initializer_range
  rms_norm_eps float|int|null= attention_dropout float|null= final_logit_softcapping int= vocab_size
  hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads head_dim
  max_position_embeddings sliding_window vocab_size_per_layer_input hidden_size_per_layer_input
  num_kv_shared_layers int|null= pad_token_id bos_token_id num_experts top_k_experts
  moe_intermediate_size str= hidden_activation
gemma4_vision: bool= use_clipped_linears standardize bool|null= attention_bias dict|null=
  rope_parameters float= rms_norm_eps initializer_range float|null= attention_dropout int=
  hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads head_dim
  max_position_embeddings pooling_kernel_size patch_size position_embedding_size str=
  hidden_activation
gemma4_audio: [int]= subsampling_conv_channels bool= use_clipped_linears float= residual_weight
  attention_logit_cap attention_invalid_logits_value rms_norm_eps gradient_clipping
  initializer_range int= hidden_size num_hidden_layers num_attention_heads conv_kernel_size
  attention_chunk_size attention_context_left attention_context_right output_proj_dims str=
  hidden_act
gemma4_unified: @gemma4_unified_audio= audio_config @gemma4_unified_text= text_config
  @gemma4_unified_vision= vision_config bool= tie_word_embeddings float|null= initializer_range
  int|null= boi_token_id eoi_token_id image_token_id video_token_id boa_token_id eoa_token_index
  audio_token_id
gemma4_unified_text: 'all'|'vision'|null= use_bidirectional_attention [int]|int|null= eos_token_id
  [str]|null= layer_types bool= use_cache tie_word_embeddings attention_bias attention_k_eq_v
  use_double_wide_mlp dict|null= rope_parameters float= initializer_range rms_norm_eps
  float|int|null= attention_dropout float|null= final_logit_softcapping int= vocab_size hidden_size
  intermediate_size num_hidden_layers num_attention_heads num_key_value_heads head_dim
  max_position_embeddings sliding_window num_kv_shared_layers int|null= pad_token_id bos_token_id
  str= hidden_activation
gemma4_unified_vision: float= rms_norm_eps initializer_range int= patch_size pooling_kernel_size
  mm_embed_dim mm_posemb_size output_proj_dims
gemma4_unified_audio: float= rms_norm_eps initializer_range int= audio_embed_dim
gpt_oss: [int]|int|null= eos_token_id [str]|null= layer_types bool= tie_word_embeddings
  output_router_logits use_cache attention_bias dict|null= rope_parameters float= initializer_range
  rms_norm_eps router_aux_loss_coef float|int= attention_dropout int= num_hidden_layers
  num_local_experts vocab_size hidden_size intermediate_size head_dim num_attention_heads
  num_key_value_heads max_position_embeddings num_experts_per_tok int|null= sliding_window
  pad_token_id bos_token_id str= hidden_act
muse_glimmer: @muse_glimmer_text= text_config @muse_glimmer_vision= vision_config int=
  image_token_id video_token_id out_hidden_size projector_hidden_size str= projector_hidden_act
muse_glimmer_text: [float]|[int]|null= layer_rope_theta [int]|int|null= eos_token_id [str]|null=
  layer_types bool= use_cache tie_word_embeddings attention_bias dict|null= rope_parameters float=
  initializer_range rms_norm_eps final_logit_softcapping qk_scale_factor output_multiplier
  post_norm_eps float|int|null= attention_dropout int= vocab_size hidden_size intermediate_size
  num_hidden_layers num_attention_heads num_key_value_heads head_dim max_position_embeddings
  int|null= pad_token_id bos_token_id sliding_window str= hidden_activation
muse_glimmer_vision: [str]|null= layer_types dict|null= rope_parameters float= layer_norm_eps int=
  patch_size pos_emb_height pos_emb_width num_attention_heads num_hidden_layers hidden_size
  intermediate_size patch_temporal merge_size max_position_embeddings str= hidden_act
glm_moe_dsa: [int]|int|null= eos_token_id [str]|null= mlp_layer_types layer_types indexer_types
  bool= norm_topk_prob use_cache tie_word_embeddings attention_bias mlp_bias dict|null=
  rope_parameters float= routed_scaling_factor initializer_range rms_norm_eps float|int=
  attention_dropout int= vocab_size hidden_size intermediate_size moe_intermediate_size
  num_hidden_layers num_attention_heads num_key_value_heads n_shared_experts n_routed_experts
  kv_lora_rank q_lora_rank qk_rope_head_dim v_head_dim qk_nope_head_dim n_group topk_group
  num_experts_per_tok max_position_embeddings index_topk index_head_dim index_n_heads head_dim
  first_k_dense_replace int|null= pad_token_id bos_token_id str= hidden_act
glm5_next: @glm5_next_text= text_config @glm5_next_vision= vision_config bool= tie_word_embeddings
  int= image_token_id video_token_id image_start_token_id image_end_token_id video_start_token_id
  video_end_token_id
glm5_next_vision: [int]|int= image_size patch_size temporal_patch_size bool= attention_bias
  dict|null= rope_parameters float= rms_norm_eps initializer_range swiglu_limit float|int=
  attention_dropout int= depth hidden_size num_heads in_channels spatial_merge_size out_hidden_size
  intermediate_size projection_intermediate_size str= hidden_act
glm5_next_text: [int]|int|null= eos_token_id [str]|null= mlp_layer_types layer_types indexer_types
  bool= norm_topk_prob use_cache tie_word_embeddings attention_bias output_router_logits
  index_kpool_always_select_tail float= routed_scaling_factor initializer_range rms_norm_eps
  swiglu_limit hc_eps router_aux_loss_coef float|int= attention_dropout float|null=
  linear_lower_bound int= vocab_size hidden_size intermediate_size moe_intermediate_size
  num_hidden_layers num_attention_heads num_key_value_heads n_shared_experts n_routed_experts
  kv_lora_rank q_lora_rank qk_rope_head_dim v_head_dim qk_nope_head_dim n_group topk_group
  num_experts_per_tok max_position_embeddings index_topk index_head_dim index_n_heads head_dim
  linear_head_dim linear_num_heads linear_conv_kernel_dim hc_mult hc_sinkhorn_iters index_kpool
  int|null= pad_token_id bos_token_id str= hidden_act
minimax_m2: [int]|int|null= eos_token_id bool= use_cache tie_word_embeddings output_router_logits
  dict|null= rope_parameters float= initializer_range rms_norm_eps router_aux_loss_coef
  router_jitter_noise float|int= attention_dropout int= vocab_size hidden_size intermediate_size
  num_hidden_layers num_attention_heads num_key_value_heads head_dim max_position_embeddings
  num_experts_per_tok num_local_experts int|null= pad_token_id bos_token_id str= hidden_act
minimax_m3_vl: @minimax_m3_vl_text= text_config @minimax_m3_vl_vision= vision_config bool=
  tie_word_embeddings int= image_token_index video_token_index projector_hidden_size
minimax_m3_vl_text: [int]|int|null= eos_token_id [str]|null= mlp_layer_types layer_types bool=
  use_cache tie_word_embeddings output_router_logits dict|null= rope_parameters float=
  initializer_range rms_norm_eps router_aux_loss_coef router_jitter_noise routed_scaling_factor
  swiglu_alpha swiglu_limit float|int= attention_dropout int= vocab_size hidden_size
  intermediate_size num_hidden_layers num_attention_heads num_key_value_heads head_dim
  max_position_embeddings num_experts_per_tok num_local_experts dense_intermediate_size
  shared_intermediate_size rotary_dim index_n_heads index_head_dim index_block_size
  index_topk_blocks index_local_blocks int|null= pad_token_id bos_token_id str= hidden_act
minimax_m3_vl_vision: dict|null= rope_parameters float= layer_norm_eps attention_dropout
  initializer_range int= hidden_size intermediate_size num_hidden_layers num_attention_heads
  num_channels image_size patch_size temporal_patch_size spatial_merge_size str= hidden_act
deepseek_v4: [int]|int|null= eos_token_id [str]|null= layer_types mlp_layer_types bool=
  norm_topk_prob output_router_logits use_cache tie_word_embeddings attention_bias mlp_bias
  dict|null= compress_rates rope_parameters float= routed_scaling_factor hc_eps swiglu_limit
  router_aux_loss_coef router_jitter_noise initializer_range rms_norm_eps attention_dropout
  float|int= rope_theta compress_rope_theta float|null= partial_rotary_factor int= vocab_size
  hidden_size moe_intermediate_size num_hidden_layers num_attention_heads num_key_value_heads
  head_dim q_lora_rank num_experts_per_tok n_routed_experts n_shared_experts max_position_embeddings
  hc_mult hc_sinkhorn_iters sliding_window o_groups o_lora_rank index_n_heads index_head_dim
  index_topk num_nextn_predict_layers int|null= pad_token_id bos_token_id str= scoring_func
  hidden_act
)";

// Every model_type for which transformers has a class.
constexpr std::string_view kKnownModelTypes = R"(
EvollaModel afmoe aimv2 aimv2_text_model aimv2_vision_model albert align align_text_model
align_vision_model altclip altclip_text_model altclip_vision_model apertus arcee aria aria_text
audio-spectrogram-transformer audioflamingo3 audioflamingo3_encoder autoformer axk1 axk2 aya_vision
bamba bark bart beit bert bert-generation big_bird bigbird_pegasus biogpt bit bitnet blenderbot
blenderbot-small blip blip-2 blip_2_qformer blip_2_vision_model blip_text_model blip_vision_model
bloom blt blt_global_transformer blt_local_decoder blt_local_encoder blt_patcher bridgetower
bridgetower_text_model bridgetower_vision_model bros camembert canary canary_decoder canine
chameleon chameleon_vqgan chinese_clip chinese_clip_text_model chinese_clip_vision_model chmv2 clap
clap_audio_model clap_text_model clip clip_text_model clip_vision_model clipseg clipseg_text_model
clipseg_vision_model clvp clvp_decoder clvp_encoder codegen cohere cohere2 cohere2_moe
cohere2_vision cohere_asr cohere_compass cohere_compass_text cohere_compass_vision colmodernvbert
colpali colqwen2 conditional_detr convbert convnext convnextv2 cosmos3_edge cosmos3_edge_text
cosmos3_edge_vision cosmos3_omni cpmant csm csm_depth_decoder_model ctrl cvt cwm d_fine dab-detr dac
data2vec-audio data2vec-text data2vec-vision dbrx deberta deberta-v2 decision_transformer
deepseek_ocr2 deepseek_ocr2_encoder deepseek_ocr2_sam_vision_model deepseek_ocr2_text
deepseek_ocr2_vision deepseek_v2 deepseek_v3 deepseek_v32 deepseek_v4 deepseek_vl deepseek_vl_hybrid
deformable_detr deimv2 deit depth_anything depth_pro detr dia dia_decoder dia_encoder diffllama
diffusion_gemma diffusion_gemma_text dinat dinov2 dinov2_with_registers dinov3_convnext dinov3_vit
distilbert doge donut-swin dots1 dpr dpt edgetam edgetam_video edgetam_vision_model efficientloftr
efficientnet electra emu3 emu3_text_model emu3_vqgan encodec encoder-decoder eomt eomt_dinov3 ernie
ernie4_5 ernie4_5_moe ernie4_5_vl_moe ernie4_5_vl_moe_text ernie4_5_vl_moe_vision esm esmc esmfold2
eurobert evolla exaone4 exaone4_5 exaone4_5_vision exaone_moe falcon falcon_h1 falcon_mamba fast_vlm
fastspeech2_conformer fastspeech2_conformer_hifigan fastspeech2_conformer_with_hifigan flaubert
flava flava_image_model flava_multimodal_model flava_text_model flex_olmo florence2 florence_vision
fnet focalnet fsmt fun_asr_nano fun_asr_nano_encoder funnel fuyu gemma gemma2 gemma3 gemma3_text
gemma3n gemma3n_audio gemma3n_text gemma3n_vision gemma4 gemma4_assistant gemma4_audio gemma4_text
gemma4_unified gemma4_unified_assistant gemma4_unified_audio gemma4_unified_text
gemma4_unified_vision gemma4_vision git git_vision_model glm glm4 glm46v glm4_moe glm4_moe_lite
glm4v glm4v_moe glm4v_moe_text glm4v_moe_vision glm4v_text glm4v_vision glm5_next glm5_next_text
glm5_next_vision glm_image glm_image_text glm_image_vision glm_image_vqmodel glm_moe_dsa glm_ocr
glm_ocr_text glm_ocr_vision glmasr glmasr_encoder glmga glpn got_ocr2 gpt-sw3 gpt2 gpt_bigcode
gpt_neo gpt_neox gpt_neox_japanese gpt_oss gptj granite granite4_vision granite4_vision_text
granite_speech granite_speech5_ctc granite_speech5_encoder granite_speech_encoder
granite_speech_plus granite_speech_plus_encoder granite_swa granitemoe granitemoe_swa
granitemoehybrid granitemoeshared grounding-dino groupvit groupvit_text_model groupvit_vision_model
gte helium hgnet_v2 hiera higgs_audio_v2 higgs_audio_v2_tokenizer hrm_text hubert hunyuan_v1_dense
hunyuan_v1_moe hunyuan_vl hunyuan_vl_text hunyuan_vl_vision hy_v3 hy_v4 hyperclovax
hyperclovax_vision_v2 ibert idefics idefics2 idefics2_perceiver idefics2_vision idefics3
idefics3_vision idefics_perciever idefics_vision ijepa imagegpt informer inkling_audio
inkling_mm_model inkling_text inkling_vision instructblip instructblip_qformer
instructblip_vision_model instructblipvideo instructblipvideo_qformer instructblipvideo_vision_model
internvl internvl_vision jais2 jamba janus janus_vision_model janus_vqgan jetmoe jina_embeddings_v3
kimi_k25 kimi_k25_vision kimi_linear kosmos-2 kosmos-2.5 kosmos_2_5_text_model
kosmos_2_5_vision_model kosmos_2_text_model kosmos_2_vision_model kyutai_speech_to_text laguna
lasr_ctc lasr_encoder layoutlm layoutlmv2 layoutlmv3 layoutxlm led levit lfm2 lfm2_moe lfm2_vl
lightglue lighton_ocr lilt llama llama4 llama4_text llama4_vision_model llava llava_next
llava_next_video llava_onevision longcat_flash longformer longt5 luke lw_detr lw_detr_vit lxmert
m2m_100 mamba mamba2 marian markuplm mask2former maskformer maskformer-swin mbart megatron-bert
mellum metaclip_2 metaclip_2_text_model metaclip_2_vision_model mgp-str mimi mimo_v2_flash minicpm3
minicpmv4_6 minicpmv4_6_vision minicpmv4_7 minicpmv4_7_vision minimax minimax_m2 minimax_m3_vl
minimax_m3_vl_text minimax_m3_vl_vision ministral ministral3 mistral mistral3 mistral4 mixtral mlcd
mlcd_vision_model mllama mllama_text_model mllama_vision_model mm-grounding-dino mobilebert
mobilenet_v1 mobilenet_v2 mobilevit mobilevitv2 modernbert modernbert-decoder modernvbert moonshine
moonshine_streaming moonshine_streaming_encoder moshi moshi_depth mpnet mpt mra mt5 muse_glimmer
muse_glimmer_assistant muse_glimmer_text muse_glimmer_vision musicflamingo musicgen musicgen_decoder
musicgen_melody musicgen_melody_decoder mvp nanochat nemotron nemotron3_5_asr nemotron3_diarization
nemotron3_diarization_audio nemotron_asr_streaming nemotron_asr_streaming_encoder nemotron_h
nemotron_h_omni neomme neucodec nllb-moe nomic_bert nougat nystromformer olmo olmo2 olmo3
olmo_hybrid olmoe omdet-turbo oneformer openai-gpt openai_privacy_filter opt ovis2 owlv2
owlv2_text_model owlv2_vision_model owlvit owlvit_text_model owlvit_vision_model paddleocr_vl
paddleocr_vl_text paddleocr_vl_vision paligemma parakeet_ctc parakeet_encoder parakeet_rnnt
parakeet_tdt patchtsmixer patchtst pe_audio pe_audio_encoder pe_audio_video pe_audio_video_encoder
pe_video pe_video_encoder pegasus pegasus_x perceiver perception_lm persimmon phi phi3
phi4_multimodal phi4_multimodal_audio phi4_multimodal_vision phimoe pi0 pix2struct
pix2struct_text_model pix2struct_vision_model pixio pixtral plbart poolformer pop2piano
pp_chart2table pp_doclayout_v2 pp_doclayout_v3 pp_formulanet pp_lcnet pp_lcnet_v3 pp_lcnet_v4
pp_ocrv5_mobile_det pp_ocrv5_mobile_rec pp_ocrv5_server_det pp_ocrv5_server_rec pp_ocrv6_medium_det
pp_ocrv6_small_det pp_ocrv6_small_rec pp_ocrv6_tiny_rec prompt_depth_anything prophetnet pvt pvt_v2
qianfan_ocr qianfan_ocr_vision qwen2 qwen2_5_omni qwen2_5_omni_audio_encoder qwen2_5_omni_bigvgan
qwen2_5_omni_dit qwen2_5_omni_talker qwen2_5_omni_text qwen2_5_omni_thinker qwen2_5_omni_token2wav
qwen2_5_omni_vision_encoder qwen2_5_vl qwen2_5_vl_text qwen2_5_vl_vision qwen2_audio
qwen2_audio_encoder qwen2_moe qwen2_vl qwen2_vl_text qwen2_vl_vision qwen3 qwen3_5 qwen3_5_moe
qwen3_5_moe_text qwen3_5_moe_vision qwen3_5_text qwen3_5_vision qwen3_asr qwen3_asr_encoder
qwen3_moe qwen3_next qwen3_omni_moe qwen3_omni_moe_audio_encoder
qwen3_omni_moe_talker_code_predictor qwen3_omni_moe_talker_text qwen3_omni_moe_text
qwen3_omni_moe_thinker qwen3_omni_moe_vision_encoder qwen3_vl qwen3_vl_moe qwen3_vl_moe_text
qwen3_vl_moe_vision qwen3_vl_text qwen3_vl_vision qwen4_exp qwen4_exp_text qwen4_exp_vision radio
rag recurrent_gemma reformer regnet rembert resnet rf_detr rf_detr_dinov2 roberta
roberta-prelayernorm roc_bert roformer rt_detr rt_detr_resnet rt_detr_v2 rwkv sam sam2
sam2_hiera_det_model sam2_video sam2_vision_model sam3 sam3_detr_decoder sam3_detr_encoder
sam3_geometry_encoder sam3_lite_text sam3_lite_text_detr_decoder sam3_lite_text_detr_encoder
sam3_lite_text_geometry_encoder sam3_lite_text_mask_decoder sam3_lite_text_text_model
sam3_mask_decoder sam3_tracker sam3_tracker_video sam3_video sam3_vision_model sam3_vit_model sam_hq
sam_hq_vision_model sam_vision_model sapiens2 sapiens2_head seamless_m4t seamless_m4t_v2 seed_oss
segformer seggpt sew sew-d shieldgemma2 siglip siglip2 siglip2_text_model siglip2_vision_model
siglip_text_model siglip_vision_model slanet slanext smollm3 smolvlm smolvlm_vision solar_open
speech-encoder-decoder speech_to_text speecht5 speecht5_hifigan splinter squeezebert stablelm
starcoder2 step3p5 step3p5_vision step3p7 superglue superpoint swiftformer swin swin2sr swinv2
switch_transformers t5 t5_gemma_module t5gemma t5gemma2 t5gemma2_decoder t5gemma2_encoder
t5gemma2_text table-transformer tapas textnet time_series_transformer timesfm timesfm2_5 timesformer
timm_backbone timm_wrapper tipsv2 tipsv2_dpt tipsv2_text_model tipsv2_vision_model trocr tvp udop
umt5 unispeech unispeech-sat univnet upernet uvdoc uvdoc_backbone vaultgemma vibevoice
vibevoice_acoustic_tokenizer vibevoice_acoustic_tokenizer_decoder
vibevoice_acoustic_tokenizer_encoder vibevoice_asr video_llama_3 video_llama_3_vision video_llava
videomae videomt videoprism videoprism_text_model videoprism_vision_model vilt vipllava
vision-encoder-decoder vision-text-dual-encoder visual_bert vit vit_mae vit_msn vitdet vitmatte
vitpose vitpose_backbone vits vivit vjepa2 voxtral voxtral_encoder voxtral_realtime
voxtral_realtime_encoder voxtral_realtime_text wav2vec2 wav2vec2-bert wav2vec2-conformer wavlm
whisper xclip xclip_text_model xclip_vision_model xcodec xcodec2 xglm xlm xlm-roberta xlm-roberta-xl
xlnet xlstm xmod yolos yoso youtu zamba zamba2 zaya zoedepth
)";
