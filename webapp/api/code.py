from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase
from ninja import File, Form, Router, Status, UploadedFile

from webapp.api import openapi
from webapp.api.downloads import stored_file
from webapp.api.schemas import CodeLimitsOut, CodeOut
from webapp.code import archive, storing
from webapp.code.models import Code
from webapp.http.authentication import user_of

router = Router(tags=["code"])


@router.get("/code", response=CodeLimitsOut)
def get_code_limits(request: HttpRequest) -> Any:
    return {"max_bytes": settings.MAX_CODE_BYTES, "max_files": archive.MAX_FILES}


@router.post("/code", response={201: CodeOut})
def upload_code(request: HttpRequest, file: File[UploadedFile], source: Form[storing.CodeOrigin]) -> Any:
    """Takes a zip of a working folder. The same files are stored once, however often they come."""
    return Status(201, storing.upload(user_of(request), file, source))


@router.get("/code/{sha256}", response=CodeOut)
def get_code(request: HttpRequest, sha256: str) -> Any:
    return Code.objects.get(pk=sha256)


@router.get("/code/{sha256}/download", openapi_extra=openapi.replies_with("application/zip"))
def download_code(request: HttpRequest, sha256: str) -> HttpResponseBase:
    code = Code.objects.get(pk=sha256)
    return stored_file(request, code.key, code.sha256, f"code-{code}.zip")
