//! The console's files. They hold no data, so they need no token.

use axum::Router;
use axum::routing::get;
use http::{HeaderName, header};

/// Only the console's own files run, and no string can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

macro_rules! files {
    ($($content_type:literal: $($path:literal)+;)+) => {
        [$($((
            concat!("/console/", $path),
            $content_type,
            include_str!(concat!("../../console/", $path)),
        ),)+)+]
    };
}

pub fn routes() -> Router {
    let page = ("/", "text/html; charset=utf-8", include_str!("../../console/index.html"));
    let files = files! {
        "image/svg+xml": "icon.svg";
        "text/css; charset=utf-8": "src/frame.css" "src/parts.css" "vendor/uplot.css";
        "text/plain; charset=utf-8":
            "vendor/LICENSE-htm" "vendor/LICENSE-preact" "vendor/LICENSE-uplot";
        "text/javascript; charset=utf-8":
            "src/activity.js" "src/api.js" "src/chart.js" "src/format.js" "src/health.js"
            "src/limits.js" "src/loading.js" "src/main.js" "src/messages.js" "src/overview.js"
            "src/ranges.js" "src/story.js" "src/tenant.js" "src/tenants.js" "src/thresholds.js"
            "src/ui.js" "vendor/hooks.js" "vendor/htm.js" "vendor/preact.js" "vendor/uplot.js";
    };
    files.into_iter().chain([page]).fold(Router::new(), |router, (path, content_type, text)| {
        router.route(path, get(async move || (headers(content_type), text)))
    })
}

fn headers(content_type: &'static str) -> [(HeaderName, &'static str); 5] {
    [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        // After an upgrade, a browser must not mix old files with new.
        (header::CACHE_CONTROL, "no-cache"),
    ]
}
