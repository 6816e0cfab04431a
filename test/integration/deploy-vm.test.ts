/** The packages on a Debian 12 machine with systemd and RabbitMQ. The commands are those of the manual. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { eventually, ROOT, serve, temporaryDirectory } from "../../tools/rig/basics.js";
import { program } from "../../tools/rig/programs.js";
import {
  childrenOf,
  debianRoots,
  inOwnNetwork,
  launchIsolated,
  manualBlock,
  mountCopy,
  shell,
  stepsOf,
} from "../support/deployment.js";

const MINUTES = 60_000;
const CONFIG = "/etc/brokerscope/brokerscope.yaml";
const vm = (heading) => manualBlock("vm.md", heading);

function buildPackages(release) {
  execFileSync(program("npm"), ["run", "package", "--", "--out", release], { cwd: ROOT, stdio: "pipe" });
  // The same package under a later version, for the upgrade.
  const repack = `dpkg-deb -R brokerscope_*.deb next; sed -i 's/^Version: .*/Version: 99/' next/DEBIAN/control; dpkg-deb -Znone -b next`;
  execFileSync("sh", ["-ec", repack], { cwd: release });
}

/** Boots the machine in this process's network, with the packages in /srv/release and a disk on /home. */
async function boot(t, release, variables) {
  const directory = temporaryDirectory(t);
  const nspawn = launchIsolated(
    t,
    `mount -t tmpfs tmpfs /run
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    ${mountCopy(debianRoots().debian12, directory)}
    echo mq-1 >${directory}/root/etc/hostname
    echo 127.0.0.1 localhost mq-1 >${directory}/root/etc/hosts
    mkdir ${directory}/home
    exec ${program("systemd-nspawn")} --directory ${directory}/root --machine mq-1 --boot --register=no --keep-unit \
      --link-journal=no --resolv-conf=off --console=passive --bind-ro ${release}:/srv/release --bind ${directory}/home:/home`,
  );
  const systemd = await eventually(() => {
    const found = childrenOf(nspawn.pid).flatMap(childrenOf)[0];
    assert.equal(
      found && execFileSync("cat", [`/proc/${found}/comm`], { encoding: "utf8" }),
      "systemd\n",
      nspawn.output.stderr,
    );
    return found;
  }, MINUTES);
  const env = { PATH: "/usr/local/bin:/usr/sbin:/usr/bin", HOME: "/tmp", LANG: "C.UTF-8", ...variables };
  const machine = shell(t, ["nsenter", "--all", "--target", systemd, "env", "-C", "/srv/release"], { env });
  await eventually(() => machine.sh("systemctl is-active rabbitmq-server"), 3 * MINUTES);
  return machine;
}

await inOwnNetwork(buildPackages, (release) => {
  test("the packages, on a machine without Node.js", async (t) => {
    const messages = [];
    const slack = await serve(t, async (request, response) => {
      messages.push(JSON.parse(await text(request)).text);
      response.end("ok");
    });
    const { sh, attempt } = await boot(t, release, { PASSWORD: "p4$$ #word", SLACK_WEBHOOK_URL: `${slack}/T0/B0/key` });
    const step = stepsOf(t);
    const get = async (path, token) =>
      fetch(`http://127.0.0.1:9464${path}`, { headers: token && { authorization: `Bearer ${token}` } });
    const status = async () => (await get("/api/status")).json();
    const rabbitmq = async () => (await status()).resources.find(({ kind }) => kind === "rabbitmq");
    const metrics = async () => (await get("/metrics")).text();
    const setAlarm = (on) => sh(`rabbitmqctl set_vm_memory_high_watermark ${on ? 0 : 0.4}`);

    await step("installing the .deb starts the service, which finds the broker with no file", async () => {
      assert.notEqual((await attempt("command -v node")).status, 0);
      await sh("sha256sum --check SHA256SUMS");
      await sh(vm("Install it"));
      assert.equal(await sh("systemctl is-active brokerscope; systemctl is-enabled brokerscope"), "active\nenabled");
      await sh(vm("Prepare RabbitMQ"));
      await eventually(async () => assert.equal((await rabbitmq()).endpoints[0].ok, true), MINUTES);
      assert.equal(await sh("ls -A /etc/brokerscope"), "");
    });

    await step("init writes a configuration with which the service reads the management API and the log", async () => {
      const wrong = await attempt("brokerscope init --username brokerscope --password wrong");
      assert.match(wrong.stderr, /401[^]*rabbitmqctl add_user/);
      // The commands that init prints must work too.
      await sh(wrong.stderr.match(/^ +rabbitmqctl list_vhosts.*$/m)[0]);
      assert.match(await sh(vm("Configure it")), /^HEALTHY/m);
      assert.match(messages.shift(), /test/i);
      assert.match(await sh(`cat ${CONFIG}`), /file: \/var\/log\/rabbitmq\/rabbit@mq-1\.log/);
      await eventually(async () => {
        const { endpoints } = await rabbitmq();
        assert.deepEqual(
          endpoints.filter(({ ok }) => !ok),
          [],
        );
        assert.ok(endpoints.some(({ name }) => name === "logs"));
      }, MINUTES);
      assert.match(
        (await attempt("runuser -u nobody -- cat /etc/brokerscope/secrets/slack")).stderr,
        /Permission denied/,
      );
    });

    await step("a memory alarm on the broker reaches Slack", async () => {
      await setAlarm(true);
      await eventually(() => assert.match(messages.join("\n"), /memory/i), 3 * MINUTES);
    });

    await step("an upgrade keeps the configuration and the state", async () => {
      const snapshot = () => sh(`cat ${CONFIG}; brokerscope incidents --json | grep '"id"'`);
      const [before, { startedAtMs }] = [await eventually(snapshot, MINUTES), await status()];
      await sh("apt-get install -y ./next.deb");
      assert.ok((await status()).startedAtMs > startedAtMs);
      assert.equal(await snapshot(), before);
      await setAlarm(false);
    });

    await step("the unit lets the gateway see a disk on /home", async () => {
      await eventually(async () =>
        assert.match(await metrics(), /^system_filesystem_limit_bytes\{.*mountpoint="\/home"/m),
      );
    });

    await step("a refused reload shows in systemctl, the journal, doctor and a metric", async () => {
      await sh(`echo 'interval: 1s' >>${CONFIG}; systemctl reload brokerscope`);
      await sh(
        `echo 'REGION=eu #1' >/etc/brokerscope/environment; echo 'labels: { region: "\${REGION}" }' >>${CONFIG}`,
      );
      assert.match(await sh("brokerscope validate"), /is valid/);
      assert.notEqual((await attempt("systemctl reload brokerscope")).status, 0);
      assert.match(await sh("journalctl -t brokerscope -p err"), /REGION is not set/);
      assert.doesNotMatch(await sh("journalctl -t brokerscope -p warning"), /"level":"info"/);
      const doctor = await attempt("brokerscope doctor");
      assert.notEqual(doctor.status, 0);
      assert.match(doctor.stdout, /the reload was refused/);
      await eventually(async () => assert.match(await metrics(), /^brokerscope_config_last_reload_successful\{.* 0$/m));
      await sh("systemctl restart brokerscope");
      await eventually(async () =>
        assert.match(await metrics(), /^brokerscope_config_last_reload_successful\{.*"eu #1".* 1$/m),
      );
    });

    await step("with a token from LoadCredential=, reloads work and commands find the token", async () => {
      await sh(`echo s3cret | install -m 600 /dev/stdin /etc/token
        printf '[Service]\\nLoadCredential=token:/etc/token\\n' >/etc/systemd/system/brokerscope.service.d/token.conf
        echo 'server: { token: "\${file:\${CREDENTIALS_DIRECTORY}/token}" }' >>${CONFIG}
        systemctl daemon-reload; systemctl restart brokerscope; systemctl reload brokerscope`);
      assert.deepEqual([(await get("/api/status")).status, (await get("/api/status", "s3cret")).status], [401, 200]);
      assert.equal(
        JSON.parse((await attempt("brokerscope doctor --json")).stdout).history.url,
        "http://127.0.0.1:9464",
      );
    });

    await step("a start with an invalid file fails, and is not repeated", async () => {
      await sh(`echo 'intervall: 1s' >>${CONFIG}`);
      assert.notEqual((await attempt("systemctl restart brokerscope")).status, 0);
      assert.match(await sh("journalctl -t brokerscope -p err"), /intervall: unknown key/);
      assert.equal(await sh("systemctl show -P ActiveState brokerscope"), "failed");
    });

    await step("removal keeps the configuration and the state, and a purge deletes them", async () => {
      await sh(
        `apt-get remove -y brokerscope; test -f ${CONFIG} -a -d /var/lib/brokerscope/incidents -a ! -e /opt/brokerscope`,
      );
      await sh(vm("Upgrade or remove it"));
      assert.equal(await sh("find /etc /var/lib /opt /usr -xdev -name '*brokerscope*'"), "");
    });

    await step("the tarball runs as a service, with the manual's configuration for a hosted broker", async () => {
      await sh(vm("Use the RPM or the tarball"));
      await sh(manualBlock("solace-cloud.md", "Configure it") + "brokerscope validate");
      const hosted = manualBlock("hosted.md", "Configure it").replace(
        "https://broker.example.com",
        "http://127.0.0.1:15672",
      );
      assert.match(await sh(hosted), /^HEALTHY.*\nrabbitmq\/orders/m);
      await sh(
        "systemctl disable --now brokerscope; rm -r /opt/brokerscope /usr/local/bin/brokerscope /etc/brokerscope",
      );
    });

    await step("the RPM installs, upgrades and removes the service", async () => {
      // Debian's rpm has no record of the packages that the RPM requires.
      const rpm = "rpm --nodeps";
      const pid = () => sh("systemctl is-enabled --quiet brokerscope; systemctl show -P MainPID brokerscope");
      await sh(`${rpm} --install brokerscope-*.rpm`);
      const first = await pid();
      await sh(`${rpm} --upgrade --force brokerscope-*.rpm`);
      assert.notEqual(await pid(), first);
      assert.ok(await rabbitmq());
      await sh(`${rpm} --erase brokerscope; test ! -e /opt/brokerscope -a -d /var/lib/private/brokerscope`);
      await assert.rejects(status());
    });
  });

  test("the manual page and the completions know the commands and their options", () => {
    const share = join(release, "brokerscope/share");
    const run = (name, ...args) => execFileSync(program(name), args, { encoding: "utf8" });
    assert.match(
      run("man", "--warnings", "--local-file", join(share, "man/man1/brokerscope.1.gz")),
      /doctor \[options\][^]*--json/,
    );
    const complete = (...words) =>
      run(
        "bash",
        "-c",
        `. ${share}/brokerscope.bash; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _brokerscope; echo "\${COMPREPLY[*]}"`,
        "bash",
        "brokerscope",
        ...words,
      );
    assert.deepEqual(
      [complete("doc"), complete("-c", "x", "init", "--sl"), complete("--config", "")],
      ["doctor\n", "--slack\n", "\n"],
    );
    run("zsh", "-n", join(share, "brokerscope.zsh"));
  });
});
