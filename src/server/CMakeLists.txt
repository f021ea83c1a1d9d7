find_package(Boost 1.81 REQUIRED)
find_package(CURL 7.85 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(ZLIB REQUIRED)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(libzstd REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)

weir_layer(server
  USES api charset json os
  LIBRARIES Boost::headers CURL::libcurl OpenSSL::Crypto ZLIB::ZLIB PkgConfig::libzstd
            PkgConfig::prometheus PkgConfig::UTF8PROC
  SOURCES
    api_error.cpp body.cpp budget.cpp call.cpp decoding.cpp exchange.cpp guard.cpp http.cpp
    metrics.cpp multipart.cpp ollama_status.cpp page.cpp relay.cpp response_store.cpp routes.cpp
    server.cpp status.cpp stored_responses.cpp transport.cpp workers.cpp
    models/keep_alive.cpp models/models.cpp models/residence.cpp models/shares.cpp
    protocols/block_writer.cpp protocols/chat_completions.cpp protocols/choice_writer.cpp
    protocols/completions.cpp protocols/content.cpp protocols/embeddings.cpp protocols/formats.cpp
    protocols/infill.cpp protocols/messages_reply.cpp protocols/messages_request.cpp
    protocols/ollama_reply.cpp protocols/ollama_request.cpp protocols/reading.cpp
    protocols/render.cpp protocols/rerank.cpp protocols/responses_history.cpp
    protocols/responses_reply.cpp protocols/responses_request.cpp protocols/responses_tools.cpp
    protocols/settings.cpp protocols/system_one.cpp protocols/text_offsets.cpp protocols/tokens.cpp
    protocols/toolbox.cpp protocols/writing.cpp)

include(${PROJECT_SOURCE_DIR}/web/embed.cmake)
weir_embed_page(weir_server)
