"""Signing in and out, and setting the password by a one-time link."""

import re

from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from classifier.errors import FigleafError
from proxy_addon.console.context import caller, store
from proxy_addon.console.guard import cookie_name
from proxy_addon.store.errors import StoreError, TooOften
from proxy_addon.store.logins import MIN_PASSWORD

views = Blueprint("login", __name__)

_OWN_PATH = re.compile(r"/[a-z][\w/.]*(\?[!-~]*)?", re.ASCII)


@views.route("/login", methods=["GET", "POST"])
def login() -> ResponseReturnValue:
    logins = store().logins
    error, status = None, 200
    if request.method == "POST":
        try:
            if logins.check_password(request.form.get("password", ""), caller()):
                return _sign_in()
            error, status = "That is not the password.", 403
        except TooOften as refusal:
            error, status = str(refusal), 429
    return render_template("login.html", error=error, ready=logins.has_password()), status


@views.route("/welcome", methods=["GET", "POST"])
def welcome() -> ResponseReturnValue:
    link, error = request.args.get("token", ""), None
    if not store().logins.link_is_good(link):
        abort(410, "This link has been used or has expired. Run “figleaf password” to set a password.")
    if request.method == "POST":
        password = request.form.get("password", "")
        try:
            if password != request.form.get("again"):
                raise FigleafError("The two passwords differ.")
            store().logins.set_password(password, link=link)
            return _sign_in()
        except StoreError:
            raise
        except FigleafError as refusal:
            error = str(refusal)
    return render_template("welcome.html", error=error, shortest=MIN_PASSWORD), 400 if error else 200


@views.post("/logout")
def logout() -> ResponseReturnValue:
    store().logins.end_session(request.cookies[cookie_name()])
    response = redirect(url_for(".login"), 303)
    response.delete_cookie(cookie_name(), secure=request.is_secure)
    return response


def _sign_in() -> ResponseReturnValue:
    wanted = request.args.get("next", "")
    response = redirect(wanted if _OWN_PATH.fullmatch(wanted) else "/", 303)
    session = store().logins.start_session()
    response.set_cookie(cookie_name(), session, secure=request.is_secure, httponly=True, samesite="Strict")
    return response
