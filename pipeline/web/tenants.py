"""The tenant that a request is about."""

from aiohttp import web

from pipeline.decoding.fields import tenant_of
from pipeline.errors import InvalidRecord
from pipeline.web.replies import refusal

TENANT_HEADER = "x-turnstream-tenant"


def tenant_in(request: web.Request, in_body: object = None) -> str:
    """Empty for none. A proxy may set the header, so nothing else can overrule it."""
    given = [*request.headers.getall(TENANT_HEADER, []), *request.query.getall("tenant_id", [])]
    try:
        tenants = {tenant_of(each) for each in (*given, in_body) if each is not None}
    except InvalidRecord as error:
        raise refusal(web.HTTPBadRequest, str(error)) from None
    if len(tenants) > 1:
        raise refusal(web.HTTPBadRequest, "The request names more than one tenant.")
    return tenants.pop() if tenants else ""
