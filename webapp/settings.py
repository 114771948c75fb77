"""Django's settings, all drawn from RLDECK_* variables. docs/configuration.md lists them."""

import hashlib
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlsplit

import environ

from webapp.datafolder import DataFolder

env = environ.FileAwareEnv()
env.prefix = "RLDECK_"

DATA = DataFolder()
DATA.create()
REDIS_URL: str = env.str("REDIS_URL", "") or f"unix://{DATA.redis_socket}?db=0"
STORAGE_URL: str = env.str("STORAGE_URL", "") or DATA.snapshots.as_uri()
PUBLIC_URL: str = env.str("PUBLIC_URL", "").rstrip("/")

LOST_SECONDS: float = env.float("LOST_SECONDS", 15)
HANG_SECONDS: float = env.float("HANG_SECONDS", 600)
STOP_SECONDS: float = env.float("STOP_SECONDS", 120)
BACKOFF_SECONDS: float = env.float("BACKOFF_SECONDS", 1)
MAX_RETRIES: int = env.int("MAX_RETRIES", 8)
MAX_UPLOAD_BYTES: int = int(env.float("MAX_UPLOAD_GB", 20) * 2**30)
MAX_CODE_BYTES: int = int(env.float("MAX_CODE_MB", 100) * 2**20)
MAX_SWEEP_RUNS: int = env.int("MAX_SWEEP_RUNS", 5000)
TRAINER_ENV: list[str] = env.list("TRAINER_ENV", default=[])

SECRET_KEY = env.str("SECRET_KEY", "") or DATA.secret_key()
DEBUG = env.bool("DEBUG", False)
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", *filter(None, [urlsplit(PUBLIC_URL).hostname])]
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL] if PUBLIC_URL else []
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = PUBLIC_URL.startswith("https:")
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
    _options = {
        "connect_timeout": 5,
        # A link that goes silent must fail within seconds, not after TCP's quarter of an hour.
        "keepalives_idle": 5,
        "keepalives_interval": 2,
        "tcp_user_timeout": 10_000,
        # A worker that freezes inside a transaction must not hold its run's row for good.
        "options": f"-c idle_in_transaction_session_timeout={max(int(LOST_SECONDS * 1000), 5000)}"
        # Compiling a list's query takes longer than running it.
        " -c jit=off",
    }
DATABASES = {"default": _database | {"OPTIONS": _options | _database.get("OPTIONS", {})}}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_htmx",
    "ninja",
    "webapp.accounts",
    "webapp.fleet",
    "webapp.runs",
    "webapp.metrics",
    "webapp.code",
    "webapp.sweeps",
    "webapp.datasets",
    "webapp.publishing",
    "webapp.pages",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "webapp.accounts.middleware.UserRequired",
    "webapp.api.problems.WrongMethod",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
ROOT_URLCONF = "webapp.urls"
APPEND_SLASH = False
# For points. gate.py holds other bodies to less.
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
            ],
            "builtins": ["django.templatetags.static", "webapp.pages.templatetags.figures"],
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [("plotly", str(files("plotly") / "package_data"))]

AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword")
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "runs"

TIME_ZONE = "UTC"
USE_I18N = False
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        "webapp": {"level": "INFO"},
        "worker": {"level": "INFO"},
    },
}
