"""Lets people sign in and delete things while the disk is full."""

from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from webapp.core import disk_reserve
from webapp.core.database import DISK_FULL, is_disk_full_error
from webapp.http.error_pages import failure


class FullDiskMiddleware(MiddlewareMixin):
    def process_request(self, request: HttpRequest) -> None:
        # Not for a script's points, which would use the reserve up.
        may_free_space = "DELETE" if request.path_info.startswith("/api/") else "POST"
        if request.method == may_free_space or request.path_info.startswith(("/sign-in/", "/sso/")):
            disk_reserve.release_if_needed()

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return failure(request, 503, "Disk full", DISK_FULL) if is_disk_full_error(error) else None


def warning(request: HttpRequest) -> dict[str, bool]:
    """For every page, since the database may be unable to store why runs wait."""
    return {"is_disk_full": disk_reserve.is_disk_full()}
