// An ad-hoc 802.11b or 802.11g channel in ns-3.
//
// usage: channel SITE run HOLDUPS    joins the taps radio0, radio1... in real time
//        channel SITE survey PROBES  prints "SENDER RECEIVER FRAMES" for each pair that is heard
//
// The file SITE has a line "MODE FADING SEED RADIOS", then "X Y Z" in metres for each radio, and
// then any number of paths, "SENDER RECEIVER DB DELAY_S". A signal weakens with distance, then by
// its path's DB, and then fades from frame to frame unless FADING, Nakagami's m, is 0.
//
// `run` prints a line when the taps exist. Their Ethernet addresses must count up from 1, as ns-3's
// do. It takes further paths from standard input, and ends with it. Frames that it delivers late
// are noted in the file HOLDUPS, as shaped/holdups.py does.
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <ns3/config.h>
#include <ns3/constant-position-mobility-model.h>
#include <ns3/double.h>
#include <ns3/global-value.h>
#include <ns3/propagation-delay-model.h>
#include <ns3/propagation-loss-model.h>
#include <ns3/realtime-simulator-impl.h>
#include <ns3/rng-seed-manager.h>
#include <ns3/simulator.h>
#include <ns3/string.h>
#include <ns3/yans-wifi-helper.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <chrono>
#include <fstream>
#include <iostream>
#include <map>
#include <string>
#include <thread>
#include <vector>

using namespace ns3;
using Frame = std::vector<uint8_t>;
using Pair = std::pair<uint32_t, uint32_t>;

// An Ethernet header is the destination, the source and the type.
constexpr size_t SOURCE = 6, TYPE = 12, HEADER = 14, FULL_PAYLOAD = 1500;
constexpr uint16_t EXPERIMENTAL_TYPE = 0x88b5;
constexpr double NOTABLE_S = 0.002;

struct Radio {
  Ptr<NetDevice> device;
  Ptr<MobilityModel> place;
  int tap;
};

struct Path {
  uint32_t sender, receiver;
  double db, delay_s;
};

// ns-3's reference counts are not atomic, so the reading threads name a radio by its index.
static std::vector<Radio> radios;
static Ptr<MatrixPropagationLossModel> losses;
static std::map<Pair, double> delays_s;
static std::map<Pair, int> heard;
static std::ofstream holdups;

static std::istream& operator>>(std::istream& text, Path& path) {
  return text >> path.sender >> path.receiver >> path.db >> path.delay_s;
}

static void SetPath(Path path) {
  losses->SetLoss(radios[path.sender].place, radios[path.receiver].place, path.db, false);
  delays_s[{path.sender, path.receiver}] = path.delay_s;
}

static uint32_t IndexOf(const Address& address) {
  uint8_t bytes[Address::MAX_SIZE];
  address.CopyTo(bytes);
  return 256 * bytes[4] + bytes[5] - 1;
}

static Ptr<YansWifiChannel> CreateChannel(double fading) {
  auto distance = CreateObject<LogDistancePropagationLossModel>();
  losses = CreateObject<MatrixPropagationLossModel>();
  losses->SetDefaultLoss(0);
  distance->SetNext(losses);
  if (fading) {
    auto nakagami = CreateObject<NakagamiPropagationLossModel>();
    for (auto m : {"m0", "m1", "m2"}) nakagami->SetAttribute(m, DoubleValue(fading));
    losses->SetNext(nakagami);
  }
  auto channel = CreateObject<YansWifiChannel>();
  channel->SetPropagationLossModel(distance);
  channel->SetPropagationDelayModel(CreateObject<ConstantSpeedPropagationDelayModel>());
  return channel;
}

static void BuildSite(std::istream& site) {
  std::string mode;
  double fading;
  uint64_t seed;
  uint32_t count;
  site >> mode >> fading >> seed >> count;
  RngSeedManager::SetRun(seed);
  // Linux keeps a frame until it is sent, where ns-3 would drop it after half a second.
  Config::SetDefault("ns3::WifiMacQueue::MaxDelay", TimeValue(Seconds(60)));
  YansWifiPhyHelper phy;
  phy.SetChannel(CreateChannel(fading));
  WifiMacHelper mac;
  mac.SetType("ns3::AdhocWifiMac");
  WifiHelper wifi;
  wifi.SetStandard(mode.find("Dsss") == 0 ? WIFI_STANDARD_80211b : WIFI_STANDARD_80211g);
  wifi.SetRemoteStationManager("ns3::ConstantRateWifiManager", "DataMode", StringValue(mode),
                               "NonUnicastMode", StringValue(mode));
  NodeContainer nodes(count);
  NetDeviceContainer devices = wifi.Install(phy, mac, nodes);
  for (uint32_t index = 0; index < count; index++) {
    Vector point;
    site >> point.x >> point.y >> point.z;
    auto place = CreateObject<ConstantPositionMobilityModel>();
    place->SetPosition(point);
    nodes.Get(index)->AggregateObject(place);
    radios.push_back({devices.Get(index), place, -1});
  }
  for (Path path; site >> path;) SetPath(path);
}

static bool Count(uint32_t receiver, Ptr<NetDevice>, Ptr<const Packet>, uint16_t,
                  const Address& source) {
  return ++heard[{IndexOf(source), receiver}];
}

static void Probe(uint32_t sender) {
  auto everyone = Mac48Address::GetBroadcast();
  radios[sender].device->Send(Create<Packet>(FULL_PAYLOAD), everyone, EXPERIMENTAL_TYPE);
}

// In virtual time, and one frame at a time: a full one takes 13 ms at the lowest rate.
static void Survey(uint32_t probes) {
  for (uint32_t index = 0; index < radios.size(); index++) {
    radios[index].device->SetReceiveCallback(MakeBoundCallback(&Count, index));
    for (uint32_t probe = 0; probe < probes; probe++)
      Simulator::Schedule(MilliSeconds(20 * (index * probes + probe)), &Probe, index);
  }
  Simulator::Run();
  for (auto [pair, frames] : heard)
    std::cout << pair.first << ' ' << pair.second << ' ' << frames << std::endl;
}

static void Transmit(uint32_t sender, Frame frame) {
  Mac48Address destination;
  destination.CopyFrom(frame.data());
  auto payload = Create<Packet>(frame.data() + HEADER, frame.size() - HEADER);
  radios[sender].device->Send(payload, destination, 256 * frame[TYPE] + frame[TYPE + 1]);
}

static void NoteLateness() {
  auto clock = StaticCast<RealtimeSimulatorImpl>(Simulator::GetImplementation());
  double late_s = (clock->RealtimeNow() - Simulator::Now()).GetSeconds();
  std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
  if (late_s > NOTABLE_S)
    holdups << std::fixed << now.count() << ' ' << late_s << " ns-3" << std::endl;
}

static void Deliver(uint32_t receiver, Frame frame) {
  // A tap that is down refuses the frame, which is then lost as it would be at a dead host.
  if (write(radios[receiver].tap, frame.data(), frame.size()) > 0) NoteLateness();
}

static bool Receive(uint32_t receiver, Ptr<NetDevice> device, Ptr<const Packet> payload,
                    uint16_t type, const Address& source) {
  Frame frame(HEADER + payload->GetSize());
  device->GetAddress().CopyTo(frame.data());
  source.CopyTo(frame.data() + SOURCE);
  frame[TYPE] = type / 256;
  frame[TYPE + 1] = type % 256;
  payload->CopyData(frame.data() + HEADER, payload->GetSize());
  Simulator::Schedule(Seconds(delays_s[{IndexOf(source), receiver}]), &Deliver, receiver, frame);
  return true;
}

static int CreateTap(const std::string& name) {
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_flags = IFF_TAP | IFF_NO_PI;
  int tap = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
  if (tap < 0 || ioctl(tap, TUNSETIFF, &request) < 0) {
    perror("/dev/net/tun");
    _exit(1);
  }
  return tap;
}

static void ReadTaps() {
  std::vector<pollfd> taps;
  for (const Radio& radio : radios) taps.push_back({radio.tap, POLLIN, 0});
  uint8_t buffer[2048];
  while (true) {
    if (poll(taps.data(), taps.size(), -1) < 0) continue;
    for (uint32_t index = 0; index < taps.size(); index++) {
      if (!taps[index].revents) continue;
      ssize_t size = read(taps[index].fd, buffer, sizeof buffer);
      if (size > ssize_t(HEADER)) {
        Frame frame(buffer, buffer + size);
        Simulator::ScheduleWithContext(index, Time(0), &Transmit, index, frame);
      } else if (taps[index].revents & POLLERR) {
        taps[index].fd = -1;  // Its namespace is gone.
      }
    }
  }
}

static void ReadPaths() {
  for (Path path; std::cin >> path;)
    Simulator::ScheduleWithContext(path.sender, Time(0), &SetPath, path);
  _exit(0);
}

static void Run(const char* holdups_file) {
  holdups.open(holdups_file, std::ios::app);
  for (uint32_t index = 0; index < radios.size(); index++) {
    radios[index].tap = CreateTap("radio" + std::to_string(index));
    radios[index].device->SetReceiveCallback(MakeBoundCallback(&Receive, index));
  }
  // Without an event to wait for, the simulation would end at once.
  Simulator::Stop(Years(1));
  Simulator::ScheduleNow([] {
    std::thread(ReadTaps).detach();
    std::thread(ReadPaths).detach();
    std::cout << "ready" << std::endl;
  });
  Simulator::Run();
}

int main(int, char** words) {
  bool surveying = std::string(words[2]) == "survey";
  if (!surveying)
    GlobalValue::Bind("SimulatorImplementationType", StringValue("ns3::RealtimeSimulatorImpl"));
  std::ifstream site(words[1]);
  BuildSite(site);
  if (surveying)
    Survey(std::stoul(words[3]));
  else
    Run(words[3]);
  // ns-3's own objects are destroyed in an order that the globals above do not survive.
  _exit(0);
}
