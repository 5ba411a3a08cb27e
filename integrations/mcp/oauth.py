"""Signs in to a server with the SDK's OAuth client, which keeps tokens under the server's URL and refreshes them."""

from collections.abc import Callable

import httpx2
from mcp.client import oauth
from platformdirs import user_state_path

from bactrian.integrations.mcp.settings import OAuthSettings
from bactrian.integrations.mcp.variables import has_terminal

_SIGN_IN_SECONDS = 300
_USER = "local"


async def authenticator(url: str, settings: OAuthSettings, allow_time: Callable[[float], None]) -> httpx2.Auth:
    """`allow_time` is told how long a person may take, just before one is asked."""
    scopes = settings.scopes.split() if isinstance(settings.scopes, str) else settings.scopes
    if settings.grant == "client_credentials":
        # The secret can always get another token, so none is written down.
        return oauth.ClientCredentialsAuth(
            url,
            issuer=settings.issuer,
            client_id=settings.client_id,
            client_secret=settings.client_secret,
            scopes=scopes or [],
        )

    async def sign_in(auth: oauth.UserAuth, challenge: oauth.Challenge | None) -> None:
        if not has_terminal():
            raise oauth.AuthorizationRequiredError("it wants you to sign in; run `bactrian pin` once at a terminal")
        allow_time(_SIGN_IN_SECONDS)
        await oauth.authorize_in_browser(auth, challenge, timeout=_SIGN_IN_SECONDS)

    port = settings.callback_port
    server = oauth.ServerSettings(
        client=await _registered_client(url, settings) if settings.client_id else None,
        issuer=settings.issuer or None,
        scopes=scopes,
        redirect_uri=f"http://localhost:{port}/callback" if port else None,
        allow_fixed_redirect_uri=bool(port),
    )
    store = oauth.FileOAuthStore(user_state_path("bactrian") / "oauth", encryption_key=None)
    app = oauth.OAuthApp("Bactrian", store=store, authorization_handler=sign_in, server_settings={url: server})
    return app.auth(url, user_id=_USER, account=settings.client_id or None)


async def _registered_client(url: str, settings: OAuthSettings) -> oauth.RegisteredClient:
    """Other hosts' files do not say where the client is registered, so then the server is asked."""
    issuer = settings.issuer
    if not issuer:
        anonymous = oauth.OAuthApp("Bactrian", store=oauth.InMemoryOAuthStore()).auth(url, user_id=_USER)
        issuer = (await anonymous.discover()).authorization_server.issuer
    secret = settings.client_secret or None
    return oauth.RegisteredClient(issuer=issuer, client_id=settings.client_id, client_secret=secret)
