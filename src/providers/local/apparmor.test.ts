import { expect, test } from "vitest";
import { checkAppArmor } from "./apparmor.js";

const stock = "runc (unconfined)\nslirp4netns (unconfined)\nunprivileged_userns (enforce)\ndocker-default (enforce)\n";

test.each([
  ["no AppArmor", ""],
  ["the profiles of a stock host", stock],
  ["a profile that only complains", "dnsmasq (complain)\n"],
  ["the profile of another program's helper", "dnsmasq//libvirt_leaseshelper (enforce)\n"],
])("%s is no problem", (_, profiles) => {
  expect(checkAppArmor(profiles).status).toBe("ok");
});

test("names each program that a profile confines, by its name or by its path", () => {
  expect(checkAppArmor(`${stock}dnsmasq (enforce)\n/usr/sbin/haproxy (enforce)\n`)).toMatchObject({
    status: "warning",
    message: expect.stringMatching(/aa-complain dnsmasq haproxy$/),
  });
});
