weir_layer(tools
  USES api charset cpu json quantiser
  SOURCES calibration_text.cpp evaluate.cpp quantize.cpp
          batch/batch.cpp batch/row_file.cpp batch/row_template.cpp batch/table.cpp batch/text_file.cpp)

find_library(WEIR_LIBCSV csv)
if(WEIR_LIBCSV)
  target_sources(weir_tools PRIVATE batch/cell_parser.cpp)
  target_link_libraries(weir_tools PRIVATE ${WEIR_LIBCSV})
else()
  weir_go_without("CSV and TSV input" libcsv)
  target_sources(weir_tools PRIVATE batch/no_cell_parser.cpp)
endif()
