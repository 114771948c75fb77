"""Django's settings, all drawn from RLDECK_* variables. docs/reference/configuration.md lists them."""

import hashlib
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlsplit

from webapp.core.datafolder import DataFolder
from webapp.core.variables import Variables

env = Variables()

DATA = DataFolder()
DATA.create()
REDIS_URL: str = env.str("REDIS_URL", "") or f"unix://{DATA.redis_socket}?db=0"
STORAGE_URL: str = env.str("STORAGE_URL", "") or DATA.snapshots.as_uri()
PUBLIC_URL: str = env.str("PUBLIC_URL", "").rstrip("/")
PATH_PREFIX: str = urlsplit(PUBLIC_URL).path

LOST_SECONDS: float = env.float("LOST_SECONDS", 15)
SILENCE_SECONDS: float = env.float("SILENCE_SECONDS", 300)
HANG_SECONDS: float = env.float("HANG_SECONDS", 600)
STOP_SECONDS: float = env.float("STOP_SECONDS", 120)
BACKOFF_SECONDS: float = env.float("BACKOFF_SECONDS", 1)
MAX_RETRIES: int = env.int("MAX_RETRIES", 8)
MAX_UPLOAD_BYTES: int = int(env.float("MAX_UPLOAD_GB", 20) * 2**30)
MAX_CODE_BYTES: int = int(env.float("MAX_CODE_MB", 100) * 2**20)
MAX_FILES_BYTES: int = int(env.float("MAX_FILES_GB", 5) * 2**30)
MAX_SWEEP_RUNS: int = env.int("MAX_SWEEP_RUNS", 5000)
MAX_RUN_BYTES: int = int(env.float("MAX_RUN_GB", 256) * 2**30)
MAX_REQUESTS_PER_MINUTE: int = env.int("MAX_REQUESTS_PER_MINUTE", 60_000)
# These two fall back on their deprecated names.
MAX_ANONYMOUS_REQUESTS_PER_MINUTE: int = env.int(
    "MAX_ANONYMOUS_REQUESTS_PER_MINUTE", env.int("MAX_STRANGERS_REQUESTS_PER_MINUTE", 600)
)
NOTIFICATION_SECONDS: float = env.float("NOTIFICATION_SECONDS", env.float("NOTICE_SECONDS", 30))
TRAINER_ENV: list[str] = env.list("TRAINER_ENV", default=[])

SECRET_KEY = env.str("SECRET_KEY", "") or DATA.secret_key()
DEBUG = env.bool("DEBUG", False)
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", *filter(None, [urlsplit(PUBLIC_URL).hostname])]
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL.removesuffix(PATH_PREFIX)] if PUBLIC_URL else []
FORCE_SCRIPT_NAME = PATH_PREFIX or None
SESSION_COOKIE_PATH = CSRF_COOKIE_PATH = PATH_PREFIX or "/"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = PUBLIC_URL.startswith("https:")
if SECURE_SSL_REDIRECT:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_HSTS_SECONDS = env.int("HSTS_SECONDS", 30 * 86400)
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
# Browsers share cookies between ports, so two installs on one machine need different names.
_install = hashlib.sha256(f"cookie names {SECRET_KEY}".encode()).hexdigest()[:8]
SESSION_COOKIE_NAME, CSRF_COOKIE_NAME = f"rldeck-session-{_install}", f"rldeck-csrf-{_install}"

if env.str("DATABASE_URL", ""):
    _database = env.db_url("DATABASE_URL")
else:
    _database = {"ENGINE": "django.db.backends.sqlite3", "NAME": DATA.database}
if "sqlite" in _database["ENGINE"]:
    # Many writers avoid "database is locked" only with all three.
    _options = {"transaction_mode": "IMMEDIATE", "timeout": 30, "init_command": "PRAGMA journal_mode=WAL"}
else:
    _database["ENGINE"] = "webapp.core.postgresql"
    _options = {
        "connect_timeout": 5,
        # A link that goes silent must fail within seconds, not after TCP's quarter of an hour.
        "keepalives_idle": 5,
        "keepalives_interval": 2,
        "tcp_user_timeout": 10_000,
    }
DATABASES = {"default": _database | {"OPTIONS": _options | _database.get("OPTIONS", {})}}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "ninja",
    "webapp.core",
    "webapp.accounts",
    "webapp.projects",
    "webapp.audit",
    "webapp.people",
    "webapp.workers",
    "webapp.code",
    "webapp.datasets",
    "webapp.metrics",
    "webapp.runs",
    "webapp.sweeps",
    "webapp.benchmarks",
    "webapp.workspace",
    "webapp.publishing",
    "webapp.sharing",
    "webapp.notifications",
    "webapp.scheduler",
    "webapp.operations",
    "webapp.http",
    "webapp.pages",
]
MIDDLEWARE = [
    "webapp.http.timing.TimingMiddleware",
    "webapp.http.worker_calls.WorkerCallsMiddleware",
    "webapp.http.full_disk.FullDiskMiddleware",
    "django.middleware.security.SecurityMiddleware",
    "webapp.http.content_security.ContentSecurityMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "webapp.http.repeated_forms.RepeatedFormsMiddleware",
    "webapp.http.authentication.UserRequiredMiddleware",
    "webapp.http.rate_limit.RateLimitMiddleware",
    "webapp.http.auditing.AuditMiddleware",
    "webapp.http.authorization.AuthorizationMiddleware",
    "webapp.http.error_pages.WrongMethodMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
ROOT_URLCONF = "webapp.urls"
APPEND_SLASH = False
# For points. http/request_limits.py holds other bodies to less.
DATA_UPLOAD_MAX_MEMORY_SIZE = 16 * 2**20
DATA_UPLOAD_MAX_NUMBER_FILES = 500
DATA_UPLOAD_MAX_NUMBER_FIELDS = 2000
FILE_UPLOAD_HANDLERS = ["django.core.files.uploadhandler.TemporaryFileUploadHandler"]

_package = Path(__file__).parent
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # A wheel has them inside the package, and a checkout beside it.
        "DIRS": [_package / "templates", _package.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "webapp.http.full_disk.warning",
                "webapp.pages.context.permissions",
            ],
            "builtins": [
                "django.templatetags.static",
                "webapp.pages.templatetags.formatting",
                "webapp.pages.templatetags.permissions",
            ],
        },
    }
]
STATIC_URL = f"{PATH_PREFIX}/static/"
STATICFILES_DIRS = [("plotly", str(files("plotly") / "package_data"))]

AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword")
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "workspace"
CSRF_FAILURE_VIEW = "webapp.http.error_pages.csrf_failure"
SECRET_MESSAGE = 26
MESSAGE_TAGS = {SECRET_MESSAGE: "secret"}

OIDC_URL: str = env.str("OIDC_URL", "").rstrip("/")
OIDC_NAME: str = env.str("OIDC_NAME", "") or "single sign-on"
OIDC_OPEN: bool = env.str("OIDC_OPEN", "") != "" and env.bool("OIDC_OPEN")
ACCOUNT_ADAPTER, SOCIALACCOUNT_ADAPTER = (
    "webapp.people.sso.AccountAdapter",
    "webapp.people.sso.SocialAccountAdapter",
)
SOCIALACCOUNT_ONLY, ACCOUNT_UNIQUE_EMAIL, ACCOUNT_EMAIL_VERIFICATION = True, False, "none"
if OIDC_URL:
    # Only then, as every process would load its cryptography.
    INSTALLED_APPS.append("allauth.socialaccount.providers.openid_connect")
    _provider = {
        "provider_id": "oidc",
        "name": OIDC_NAME,
        "client_id": env.str("OIDC_CLIENT_ID"),
        "secret": env.str("OIDC_CLIENT_SECRET", ""),
        "settings": {"server_url": OIDC_URL, "oauth_pkce_enabled": True},
    }
    SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [_provider]}}

EMAIL_URL: str = env.str("EMAIL_URL", "")
if EMAIL_URL:
    globals().update(env.email_url("EMAIL_URL"))
DEFAULT_FROM_EMAIL = env.str("EMAIL_FROM", "") or f"rldeck@{urlsplit(PUBLIC_URL).hostname or 'localhost'}"
EMAIL_TIMEOUT = 10

TIME_ZONE = "UTC"
USE_I18N = False
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "ours": {"()": "webapp.core.logs.Formatter", "as_json": env.str("LOG_FORMAT", "") == "json"}
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "ours"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        "webapp": {"level": "INFO"},
        "worker": {"level": "INFO"},
    },
}
