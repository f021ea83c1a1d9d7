find_package(nlohmann_json 3.11 REQUIRED)

weir_layer(checkpoint
  USES base json os weights
  LIBRARIES nlohmann_json::nlohmann_json
  SOURCES catalogue.cpp checkpoint.cpp config.cpp decision.cpp drafter.cpp random.cpp stored.cpp
          fused.cpp ollama.cpp rope.cpp sampling_defaults.cpp
          lora/gguf.cpp lora/merge.cpp lora/peft.cpp
          decision_formats.cpp file_names.cpp json_file.cpp tensors.cpp vision.cpp
          calibrated/staging_folder.cpp calibrated/reader.cpp calibrated/writer.cpp
          gguf/companions.cpp gguf/container.cpp gguf/lattice.cpp gguf/metadata.cpp gguf/model.cpp
          gguf/hadamard.cpp gguf/names.cpp gguf/types.cpp
          safetensors/config_json.cpp safetensors/container.cpp safetensors/folder.cpp
          safetensors/dflash.cpp safetensors/header.cpp safetensors/ngram_table.cpp
          safetensors/quantisation.cpp safetensors/quantised.cpp safetensors/shards.cpp
          safetensors/purpose.cpp safetensors/text_files.cpp
          calibrated/vision_encoder.cpp gguf/vision_encoder.cpp safetensors/vision_encoder.cpp)

# Every weight passes through these files' loops, which GCC vectorises only at -O3.
set_source_files_properties(random.cpp stored.cpp gguf/types.cpp lora/merge.cpp
                            safetensors/quantised.cpp
  PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
