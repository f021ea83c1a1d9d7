weir_layer(model
  USES base checkpoint ops
  SOURCES decoder.cpp dflash.cpp footprint.cpp head_slice.cpp label_head.cpp layout.cpp
          mixers/attention.cpp mixers/gated_delta.cpp mixers/mixer.cpp mixers/ngrams.cpp mtp.cpp
          patches.cpp precision.cpp stack.cpp step.cpp vision_encoder.cpp vision_weights.cpp
          weights.cpp)
