find_library(WEIR_LIBCSV csv REQUIRED)

weir_layer(tools
  USES api charset json quantiser
  LIBRARIES ${WEIR_LIBCSV}
  SOURCES calibration_text.cpp evaluate.cpp quantize.cpp
          batch/batch.cpp batch/row_file.cpp batch/row_template.cpp batch/table.cpp batch/text_file.cpp)
