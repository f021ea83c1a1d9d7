// The routes that describe the server.
#pragma once

#include "server/service.h"

namespace weir::server {

HttpResponse describe_health(const Service& service, const HttpHead& head);
HttpResponse describe_metrics(const Service& service, const HttpHead& head);
HttpResponse describe_version(const Service& service, const HttpHead& head);
HttpResponse describe_tokenizer(const Service& service, const HttpHead& head);
HttpResponse describe_server(const Service& service, const HttpHead& head);
HttpResponse describe_models(const Service& service, const HttpHead& head);
HttpResponse describe_model(const Service& service, const HttpHead& head);

}  // namespace weir::server
